"""A client of a transcription server that has OpenAI's `audio/transcriptions` endpoint."""

import io
import logging
import time
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

import msgspec
import numpy as np
import soundfile
import urllib3

from robot_listen.errors import ListenError
from robot_listen.plain import plain
from robot_listen.recognition import server_text
from robot_listen.recognition.languages import AUTO
from robot_listen.recognition.protocol import Recogniser, Request, Transcript
from robot_listen.recognition.server_address import (
    KEY_VARIABLE,
    WHISPER_CPP_ENDPOINT,
    ServerAddress,
    read_key,
)
from robot_listen.units import RATE

log = logging.getLogger(__name__)

# Connecting, sending, the headers and the body can each be slow. Together they must end before the caller
# takes the recogniser for hung, as a service exits after a few hangs.
SHARE_OF_TIMEOUT = 0.25
MAX_ANSWER_BYTES = 2**20
MAX_QUOTED = 200  # characters of a server's complaint
FIRST_BACKOFF_S = 0.1  # doubles with each retry
MAX_RETRIES = 2  # except after a 429, which is retried up to the timeout
TRANSIENT_STATUSES = (500, 502, 503, 504)

Form = dict[str, str | tuple[str, bytes, str]]  # a file is its name, content and type


# `health` shows only the name of the class.
class ServerUnreachable(ListenError):
    pass


class ServerTooSlow(ListenError):
    pass


class ServerError(ListenError):
    pass


class ServerRateLimited(ServerError):
    pass


class _Response(NamedTuple):
    status: int
    body: bytes
    retry_after_s: float


class _Answer(msgspec.Struct):
    text: str


class ServerRecogniser(Recogniser):
    """Talks to that one host: it follows no redirect, and uses no proxy."""

    def __init__(self, url: str) -> None:
        self._address, self._key = ServerAddress.parse(url), read_key()
        self._headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._pool = urllib3.PoolManager(retries=False)
        self._failure: tuple[type[ListenError], str] | None = None  # of the last request
        self._is_whisper_cpp = self._address.endpoint.endswith(WHISPER_CPP_ENDPOINT)
        if self._address.exposed:
            log.warning("Speech goes unencrypted to %s. Use https:// on a shared network.", url)

    def decode_request(self, request: Request) -> Transcript:
        # Partials would multiply the server's load and bill, and hold up the final.
        if not request.partial:
            self._failure = None
            try:
                return self._transcribe(request)
            except ListenError as error:
                self._failure = type(error), f"The server at {self._address.endpoint} {error}"
        if self._failure:  # also for a partial, or the service would seem to have recovered
            kind, message = self._failure
            raise kind(plain(message))
        return Transcript("")

    def _transcribe(self, request: Request) -> Transcript:
        deadline = time.monotonic() + SHARE_OF_TIMEOUT * request.timeout_s
        phrases, was_whisper_cpp = server_text.select_prompt_phrases(request), self._is_whisper_cpp
        text = self._request_text(request, phrases, deadline)
        if request.language == AUTO and self._is_whisper_cpp != was_whisper_cpp:  # it assumed English
            text = self._request_text(request, phrases, deadline)
        if phrases and (
            server_text.is_repetition_loop(text, request) or server_text.may_be_echo(text, phrases)
        ):
            unprompted_text = self._request_text(request, [], deadline)
            text = text if server_text.is_confirmed(text, unprompted_text) else unprompted_text
        return Transcript("" if server_text.is_repetition_loop(text, request) else text)

    def _request_text(self, request: Request, phrases: list[str], deadline: float) -> str:
        timeout_s = SHARE_OF_TIMEOUT * request.timeout_s
        try:
            status, body, _ = self._post_with_retries(self._build_form(request, phrases), deadline)
        except (urllib3.exceptions.ReadTimeoutError, TimeoutError):
            raise ServerTooSlow(
                f"gave no answer in {timeout_s:g} s. Give it a smaller model, or less load."
            ) from None
        except urllib3.exceptions.HTTPError as error:
            cause = self._quote(str(error.__cause__ or error))
            raise ServerUnreachable(f"cannot be reached: {cause}. Start it, or check --asr.") from None
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):  # its words may hold part of the key
            raise ServerError(f"refuses access ({status}). Put its key in {KEY_VARIABLE}.")
        if HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.BAD_REQUEST:
            raise ServerError(f"redirects ({status}), which is not followed. Give --asr the final URL.")
        if status != HTTPStatus.OK:
            cause = f"answers {status}: {self._quote(body.decode(errors='replace'))}"
            if status == HTTPStatus.TOO_MANY_REQUESTS:
                raise ServerRateLimited(f"{cause} Raise its rate limit or quota, or use fewer --jobs.")
            if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                raise ServerError(f"{cause} Check its log.")
            if status == HTTPStatus.NOT_FOUND and self._is_whisper_cpp:
                raise ServerError(f"{cause} whisper.cpp's default path is {WHISPER_CPP_ENDPOINT}.")
            raise ServerError(f"{cause} Check its log, and the URL's path and ?model=.")
        try:
            text = msgspec.json.decode(body, type=_Answer).text
        except (msgspec.DecodeError, UnicodeError):  # not quoted, as it may be what was said
            raise ServerError("answers with no JSON that has a `text`. Check the URL's path.") from None
        # whisper.cpp ends each segment with a newline, even in mid-word. A new word brings its own space.
        return server_text.remove_annotations(text.replace("\n", "") if self._is_whisper_cpp else text)

    def _build_form(self, request: Request, phrases: list[str]) -> Form:
        wav = io.BytesIO()
        soundfile.write(wav, np.clip(request.samples, -1, 1), RATE, "PCM_16", format="WAV")
        form: Form = {"model": self._address.model}
        if request.language != AUTO or self._is_whisper_cpp:
            form["language"] = request.language
        if phrases:
            form["prompt"] = server_text.SEPARATOR.join(phrases)
        return form | {"file": ("speech.wav", wav.getvalue(), "audio/wav")}

    def _post_with_retries(self, form: Form, deadline: float) -> _Response:
        """urllib3's own retries know no overall deadline."""
        retry_count = 0
        while True:
            delay_s, may_retry = FIRST_BACKOFF_S * 2**retry_count, retry_count < MAX_RETRIES
            try:
                response = self._post(form, deadline)
            except (urllib3.exceptions.ProtocolError, urllib3.exceptions.SSLError):  # a closed connection
                if not may_retry or time.monotonic() + delay_s >= deadline:
                    raise
            else:
                delay_s = max(delay_s, response.retry_after_s)
                is_transient = may_retry and response.status in TRANSIENT_STATUSES
                is_rate_limited = response.status == HTTPStatus.TOO_MANY_REQUESTS
                if not (is_transient or is_rate_limited) or time.monotonic() + delay_s >= deadline:
                    return response
            time.sleep(delay_s)
            retry_count += 1

    def _post(self, form: Form, deadline: float) -> _Response:
        timeout_s, body = deadline - time.monotonic(), b""
        if timeout_s <= 0:
            raise TimeoutError
        with self._pool.request(
            "POST",
            self._address.endpoint,
            fields=form,
            headers=self._headers,
            redirect=False,
            preload_content=False,
            timeout=urllib3.Timeout(total=timeout_s),
        ) as response:
            while chunk := response.read1(MAX_ANSWER_BYTES):
                body += chunk
                if len(body) > MAX_ANSWER_BYTES:
                    raise ServerError("answers with over 1 MB, which is no transcript. Check the URL's path.")
                if time.monotonic() > deadline:  # the socket's timeout starts anew with each byte
                    raise TimeoutError
            self._is_whisper_cpp |= response.headers.get("Server") == "whisper.cpp"  # on any path
            return _Response(response.status, body, _parse_retry_after(response.headers.get("Retry-After")))

    def _quote(self, text: str) -> str:
        return (text.replace(self._key, "[key]") if self._key else text)[:MAX_QUOTED]


def _parse_retry_after(header: str | None) -> float:
    """Seconds, from a number or a date. 0 if the header is absent or malformed."""
    with suppress(ValueError):
        return float(header or 0)
    with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return urllib3.Retry().parse_retry_after(header or "")
    return 0.0
