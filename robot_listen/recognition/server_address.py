"""Where a transcription server is, and its key. No message here repeats a URL, as it may hold a secret."""

import ipaddress
import os
import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit

from robot_listen.errors import ListenError

KEY_VARIABLE = "ROBOT_LISTEN_ASR_KEY"  # not OPENAI_API_KEY, which would then go to any server
ENDPOINT = "/audio/transcriptions"
WHISPER_CPP_ENDPOINT = "/inference"
DEFAULT_MODEL = "whisper-1"
EXAMPLE = "http://127.0.0.1:8000/v1?model=NAME"
MALFORMED = f"The URL for --asr is malformed. Write it as {EXAMPLE}, or with https."


@dataclass(frozen=True)
class ServerAddress:
    endpoint: str
    model: str
    exposed: bool  # what is sent crosses a network in the clear

    @classmethod
    def parse(cls, url: str) -> Self:
        try:
            parts = urlsplit(url)
            host, port = parts.hostname, parts.port
        except ValueError:
            raise ListenError(MALFORMED) from None
        if parts.scheme not in ("http", "https") or not host or port == 0 or not re.fullmatch("[!-~]+", url):
            raise ListenError(MALFORMED)
        query, key = dict(parse_qsl(parts.query, keep_blank_values=True)), read_key()
        in_path = key in unquote(parts.path).split("/")[1:] if key else False
        if "@" in parts.netloc or parts.fragment or query.keys() - {"model"} or in_path:
            raise ListenError(
                "The URL for --asr is logged and recorded, so it takes no user, password, key or parameter "
                f"but `model`. Write it as {EXAMPLE}, and put the key in {KEY_VARIABLE}."
            )
        exposed = parts.scheme == "http" and not _is_loopback(host)
        if exposed and key:
            raise ListenError(
                f"The key in {KEY_VARIABLE} would cross the network unencrypted. "
                "Use https:// or an SSH tunnel, or unset it if the server needs none."
            )
        path = parts.path.rstrip("/") or "/v1"
        if not path.endswith((ENDPOINT, WHISPER_CPP_ENDPOINT)):
            path += ENDPOINT
        return cls(f"{parts.scheme}://{parts.netloc}{path}", query.get("model") or DEFAULT_MODEL, exposed)


def read_key() -> str:
    """Empty where there is none."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not re.fullmatch("[!-~]*", key):  # the HTTP client's own complaint would quote it
        raise ListenError(f"{KEY_VARIABLE} has a space or a character beyond ASCII. Set it to the key alone.")
    return key


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
