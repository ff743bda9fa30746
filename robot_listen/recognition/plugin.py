"""The boundary to a user's own recogniser, given as an object or named as `module:Class`."""

import os
import pkgutil
import re
from dataclasses import replace

from robot_listen.errors import ListenError
from robot_listen.events import TimedWord
from robot_listen.recognition.protocol import Recogniser, Request, Transcript, UserRecogniser

_NAME = re.compile(r"(?!\d)\w+(\.(?!\d)\w+)*:(?!\d)\w+")


def names_a_class(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not os.path.exists(name)  # C:models is a path on Windows


def load_plugin(name: str) -> Recogniser:
    try:
        factory = pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's code
        raise ListenError(
            f"Cannot import {name} ({type(error).__name__}: {error}). "
            "Install its package beside robot-listen, or put its folder in PYTHONPATH."
        ) from error
    try:
        recogniser: UserRecogniser = factory()
    except Exception as error:
        raise ListenError(
            f"{name}() failed ({type(error).__name__}: {error}). It must work with no arguments."
        ) from error
    if not hasattr(recogniser, "transcribe") and not hasattr(recogniser, "transcribe_request"):
        raise ListenError(f"{name} is no recogniser. Give it a method `transcribe(samples)`.")
    return adapt_recogniser(recogniser)


def adapt_recogniser(recogniser: UserRecogniser) -> Recogniser:
    return recogniser if isinstance(recogniser, Recogniser) else _UserRecogniserAdapter(recogniser)


class _UserRecogniserAdapter(Recogniser):
    """Converts a transcript's fields to built-in types: an event with a numpy scalar cannot be encoded."""

    def __init__(self, recogniser: UserRecogniser) -> None:
        self._recogniser = recogniser

    def decode_request(self, request: Request) -> Transcript:
        if hasattr(self._recogniser, "transcribe_request"):
            result = self._recogniser.transcribe_request(request)
        else:
            result = self._recogniser.transcribe(request.samples)
        if not isinstance(result, Transcript):
            raise TypeError(f"A recogniser must return a Transcript, and not {type(result).__name__}.")
        if not isinstance(result.text, str):
            raise TypeError(f"A Transcript's text must be a string, and not {type(result.text).__name__}.")
        words = tuple(
            TimedWord(str(word.word), float(word.start), float(word.end), float(word.confidence))
            for word in result.words or ()
        )
        return replace(
            result,
            text=result.text.strip(),
            confidence=None if result.confidence is None else float(result.confidence),
            language=None if result.language is None else str(result.language),
            words=words or None,
        )
