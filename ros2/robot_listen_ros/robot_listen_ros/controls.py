"""Sends requests to the listener without waiting, and keeps those that a restart must not lose."""

from __future__ import annotations

import json
from typing import Any

import zmq

Request = dict[str, Any]

MAX_BYTES = 1_000_000  # the listener's limit. On much more it hangs up, with no answer
SHOWN_S = 10.0  # how long a refusal stays among the problems
KEPT = 8  # requests of one type, so that an earlier one stands when the latest is refused
LASTING = ("speaking", "vocabulary")  # an `attend` names a voice or a bearing, and both go stale


class Controls:
    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self._socket = socket
        self.refused = 0
        self._run: str | None = None  # of the listener, while it takes requests
        # By type, then by the monotonic second at which each came.
        self._lasting: dict[str, dict[float, Request]] = {kind: {} for kind in LASTING}
        self._owed: set[str] = set()
        self._failures: dict[str, tuple[str, float]] = {}  # by type of request

    def submit_json(self, kind: str, text: str, now: float) -> None:
        try:
            self.submit({**json.loads(text), "type": kind}, now)
        except (ValueError, TypeError, RecursionError):
            self._refuse(kind, f'`{kind}` must be a JSON object, such as {{"seconds": 3}}.', now)

    def submit(self, request: Request, now: float) -> None:
        kind = request["type"]
        if len(_encoded(request)) > MAX_BYTES:
            self._refuse(kind, f"`{kind}` is over {MAX_BYTES} bytes. Send less.", now)
        elif kind in LASTING:
            self._lasting[kind] = dict([*self._lasting[kind].items(), (now, request)][-KEPT:])
            self._owed.add(kind)
            self._send_owed(now)
        else:
            self._send(request, now, now)

    def update(self, run: str | None, now: float) -> None:
        """Reads the answers. `run`: that of the listener, or None while it is silent or starting."""
        if run != self._run:
            self._run, self._owed = run, set(self._lasting)
        self._send_owed(now)
        while self._socket.poll(0):
            label, _, body = self._socket.recv_multipart()
            (kind, came_at), reply = json.loads(label), json.loads(body)
            if reply["ok"]:
                if kind in self._failures and self._failures[kind][1] < came_at:  # not a later refusal
                    del self._failures[kind]
            else:
                self._lasting.get(kind, {}).pop(came_at, None)
                self._refuse(kind, f"The listener refused `{kind}`: {reply['error']}", now)

    def problems(self, now: float) -> dict[str, str]:
        return {kind: why for kind, (why, at) in self._failures.items() if now - at < SHOWN_S}

    def close(self) -> None:
        self._socket.close()

    def _send_owed(self, now: float) -> None:
        for kind in [kind for kind in self._owed if self._lasting[kind]]:
            came_at, request = max(self._lasting[kind].items())
            if isinstance(seconds := request.get("seconds"), int | float) and seconds > 0:
                request = request | {"seconds": round(max(0.0, seconds - (now - came_at)), 3)}
            if self._send(request, came_at, now):
                self._owed.remove(kind)

    def _send(self, request: Request, came_at: float, now: float) -> bool:
        kind = request["type"]
        if self._run is None:  # a listener that is starting would keep it, and obey it late
            if kind in ("attend", "expect"):
                self._refuse(kind, f"`{kind}` came while the listener was not running.", now)
            return False
        try:
            # What stands before the empty frame comes back with the answer.
            label = json.dumps([kind, came_at]).encode()
            self._socket.send_multipart([label, b"", _encoded(request)], zmq.NOBLOCK)
        except zmq.Again:
            self._failures[kind] = f"`{kind}` cannot be sent. Check the parameter `control`.", now
            return False
        return True

    def _refuse(self, kind: str, why: str, now: float) -> None:
        self.refused += 1
        self._failures[kind] = "".join(letter if letter.isprintable() else " " for letter in why), now


def _encoded(request: Request) -> bytes:
    return json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode()
