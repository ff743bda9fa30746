"""For the robot's own programs: a listener's events, and its control socket."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, cast, get_args, get_origin

import msgspec
import zmq

from robot_listen.control import (
    Attend,
    Control,
    Enrol,
    Expect,
    Forget,
    Ignore,
    Speaking,
    Vocabulary,
    Yaw,
    checked,
)
from robot_listen.errors import ListenError
from robot_listen.events import AnyEvent, Health, decode, encode
from robot_listen.service_settings import ServiceSettings
from robot_listen.settings import Frame, Phrases
from robot_listen.transport.sockets import connect

log = logging.getLogger(__name__)

_CLASSES = {str(kind.__struct_config__.tag): kind for kind in get_args(AnyEvent)}
ALL_TYPES = tuple(_CLASSES)
USUAL_TYPES = tuple(name for name in ALL_TYPES if name not in ("scope", "sound"))
_DEFAULTS = ServiceSettings()


class _Client:
    def __init__(self, kind: int, address: str, keys: str | Path | None) -> None:
        self.address = address
        self._socket = connect(kind, address, None if keys is None else Path(keys).expanduser())

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Subscription(_Client):
    """Iterate over it for the events. It outlives restarts of the listener. Use it from one thread."""

    def __init__(self, address: str, types: Iterable[str], keys: str | Path | None) -> None:
        self._types = {types} if isinstance(types, str) else set(types)
        if unknown := self._types.difference(ALL_TYPES):
            raise ListenError(f"No event is called {', '.join(sorted(unknown))}. Use {', '.join(ALL_TYPES)}.")
        super().__init__(zmq.SUB, address, keys)
        self.missed: Counter[str] = Counter()  # by type, since the first event came
        self.restarts = 0
        self._run: str | None = None
        self._seen: dict[str, int] = {}
        for name in (*self._types - {"health"}, "health"):  # health reveals the loss of a type's latest event
            self._socket.subscribe(f"{name} ")

    def __iter__(self) -> Iterator[AnyEvent]:
        while True:
            if event := self.receive():
                yield event

    def receive(self, timeout_s: float | None = None) -> AnyEvent | None:
        """The next event, or None once `timeout_s` has passed."""
        deadline = time.monotonic() + (timeout_s or 0)
        while self._socket.poll(None if timeout_s is None else _milliseconds_until(deadline)):
            try:
                event = _decode_leniently(self._socket.recv().partition(b" ")[2])
            except (msgspec.DecodeError, UnicodeError) as error:
                log.warning("Skipped a message from %s that is no event: %s", self.address, error)
                continue
            self._count(event)
            if event.type in self._types:
                return event
        return None

    def _count(self, event: AnyEvent) -> None:
        if self._run not in (None, event.run):
            log.warning("The listener at %s has restarted.", self.address)
            self.restarts += 1
            self._seen = dict.fromkeys(ALL_TYPES, 0)
        self._run = event.run
        sent = {event.type: event.seq - 1}  # what should have come before this event
        if isinstance(event, Health):
            sent = {name: event.last_seq.get(name, 0) for name in self._types} | sent
        for name, seq in sent.items():
            lost = seq - self._seen.get(name, seq)
            self._seen[name] = seq
            if lost > 0 and name in self._types:
                log.warning("Missed %d %s event%s.", lost, name, "s" * (lost > 1))
                self.missed[name] += lost
        self._seen[event.type] = event.seq


def _decode_leniently(data: bytes) -> AnyEvent:
    """A later release's `status`, `reason` or `state` comes through as the string that it is."""
    event: AnyEvent
    try:
        event = decode(data)
    except msgspec.ValidationError:
        values = msgspec.json.decode(data, type=dict[str, Any])
        if (kind := _CLASSES.get(str(values.get("type")))) is None:
            raise
        known = {
            field.name: get_args(field.type)[0]
            for field in msgspec.structs.fields(kind)
            if get_origin(field.type) is Literal and isinstance(values.get(field.name), str)
        }
        event = msgspec.convert(values | known, kind)
        for name in known:
            setattr(event, name, values[name])
    return event


def _milliseconds_until(deadline: float) -> int:
    return max(0, round(1000 * (deadline - time.monotonic())))


def subscribe(
    address: str = _DEFAULTS.publish, types: Iterable[str] = USUAL_TYPES, *, keys: str | Path | None = None
) -> Subscription:
    """The events of the listener at `address`. `keys` is a client's folder from `robot-listen keys`."""
    return Subscription(address, types, keys)


class _Reply(msgspec.Struct):
    ok: bool = False
    error: str = ""


class Controller(_Client):
    """Tells a listener what the robot does. A refusal or no answer raises `ListenError`."""

    def __init__(
        self, address: str = _DEFAULTS.control, *, keys: str | Path | None = None, timeout_s: float = 2.0
    ) -> None:
        super().__init__(zmq.REQ, address, keys)
        self._keys, self._timeout_s = keys, timeout_s

    def yaw(self, yaw_deg: float, time: float | None = None) -> None:
        """The array's heading, counter-clockwise, at that Unix time or now."""
        self._request(Yaw(float(yaw_deg), None if time is None else float(time)))

    def speaking(self, seconds: float, text: str | None = None) -> None:
        """The robot talks for this long from now; 0 ends it. `text` is what it says."""
        self._request(checked(Speaking(float(seconds), text)) if text else Speaking(float(seconds)))

    def ignore(
        self, sectors_deg: Iterable[tuple[float, float]], frame: Frame = "robot", seconds: float | None = None
    ) -> None:
        """Replaces the ignored sectors. Each runs counter-clockwise from its first bearing to its second."""
        sectors = tuple((float(start), float(end)) for start, end in sectors_deg)
        self._request(Ignore(sectors, frame, None if seconds is None else float(seconds)))

    def vocabulary(self, phrases: Sequence[str]) -> None:
        """Replaces the names and phrases to expect."""
        self._request(checked(Vocabulary(cast(Phrases, phrases))))

    def expect(
        self,
        *,
        intents: Sequence[str] | None = None,
        lists: Mapping[str, Sequence[str]] | None = None,
        hangover_s: float | None = None,
        seconds: float | None = None,
    ) -> None:
        """For the next answer: only these intents, these values for the grammar's lists, and this pause."""
        self._request(checked(Expect(cast(Any, intents), cast(Any, lists), hangover_s, seconds)))

    def attend(
        self,
        *,
        voice: int | None = None,
        person: str | None = None,
        azimuth_deg: float | None = None,
        seconds: float | None = None,
    ) -> None:
        """Whom the robot talks with: one of the three, or with none of them, nobody."""
        self._request(checked(Attend(voice, person, azimuth_deg, seconds)))

    def enrol(self, voice: int, person: str) -> None:
        """Names a voice that was just heard."""
        self._request(checked(Enrol(voice, person)))

    def forget(self, person: str) -> None:
        """Deletes a person's voice print."""
        self._request(checked(Forget(person)))

    def _request(self, message: Control) -> None:
        self._socket.send(encode(message))
        if not self._socket.poll(round(1000 * self._timeout_s)):
            # A new socket, or the stale request would be delivered when the listener is back.
            self.close()
            super().__init__(zmq.REQ, self.address, self._keys)
            raise ListenError(f"No listener answers at {self.address}. Start it, or check the keys.")
        reply = msgspec.json.decode(self._socket.recv(), type=_Reply)
        if not reply.ok:
            raise ListenError(f"The listener refused {message}: {reply.error}")
