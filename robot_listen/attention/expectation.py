"""Holds the grammar and the hangover that apply now: the defaults, or those of an `expect` message."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from robot_listen.control import Expect
from robot_listen.errors import ListenError
from robot_listen.events import Final
from robot_listen.grammar_file import GrammarFile, read_grammar
from robot_listen.settings import Settings

if TYPE_CHECKING:
    from robot_listen.decoding.grammar import Grammar

MAX_CACHED_GRAMMARS = 8


class Expectation:
    """An `expect` is suspended from an utterance's end until its final shows whether that was the answer.

    So the utterances after an answer get the defaults however late its final arrives.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, source = settings, settings.grammar
        self._file = (
            source if source is None or isinstance(source, GrammarFile) else read_grammar(Path(source))
        )
        self._grammars: dict[str, Grammar] = {}
        self._default_grammar = self.compile(Expect())
        self._expected: tuple[Grammar | None, float | None] | None = None  # the grammar and hangover_s
        self._until_s = math.inf
        self._pending_utterance: int | None = None

    @property
    def grammar(self) -> "Grammar | None":
        return (
            self._expected[0] if self._expected and self._pending_utterance is None else self._default_grammar
        )

    @property
    def hangover_s(self) -> float | None:
        """None: the adaptive wait."""
        if self._expected and self._pending_utterance is None and self._expected[1]:
            return self._expected[1]
        return None if self._file is None else self._settings.vad.grammar_hangover_s

    def compile(self, message: Expect) -> "Grammar | None":
        """Raises `ListenError` if the grammar cannot be narrowed or filled as `message` says."""
        if self._file is None:
            if message.intents is not None or message.lists:
                raise ListenError("`intents` and `lists` need a grammar. Start the listener with --grammar.")
            return None
        from robot_listen.decoding.grammar import compile_grammar

        key = repr((message.intents, message.lists))
        if key not in self._grammars:
            self._grammars = dict(list(self._grammars.items())[-MAX_CACHED_GRAMMARS:])
            self._grammars[key] = compile_grammar(
                self._file, self._settings.wake_words, message.intents, message.lists
            )
        return self._grammars[key]

    def apply(self, message: Expect, given_s: float) -> None:
        self._expected, self._pending_utterance = (self.compile(message), message.hangover_s), None
        self._until_s = math.inf if message.seconds is None else given_s + message.seconds

    def expire(self, at: float) -> None:
        """Call it only while no utterance is open: an answer that began in time may end late."""
        if at > self._until_s:
            self._expected = None

    def suspend(self, utterance: int) -> None:
        if self._pending_utterance is None:
            self._pending_utterance = utterance

    def resolve(self, final: Final) -> None:
        if final.utterance == self._pending_utterance:
            self._pending_utterance = None
            if final.status not in ("no_speech", "own_voice") and final.addressed is not False:
                self._expected = None
