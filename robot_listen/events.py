"""What a listener tells the robot. docs/events.md describes each field."""

import uuid
from typing import Any, Literal, TypedDict

import msgspec

VERSION = 1

EndReason = Literal["pause", "max_length", "gap", "stop"]
Status = Literal["ok", "no_speech", "own_voice", "not_transcribed", "dropped", "error"]
State = Literal["starting", "listening", "degraded", "no_audio"]


def _null() -> Any:
    """A default that is sent as null, while older logs without the field still open."""
    return msgspec.field(default_factory=lambda: None)


class Event(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field="type"):
    v: int
    source: str
    run: str
    seq: int  # counts from 1 for each type, so that a gap means a loss
    at: float  # seconds of audio consumed when the event was decided
    time: float | None = None  # Unix time of `instant`; only when paced by a clock
    sent: float | None = None  # Unix time of sending; only when paced by a clock
    audio: str | None = None  # the clip's name; only from files

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def instant(self) -> float:
        """The audio second that the event describes."""
        return self.at


class Located(Event, kw_only=True):
    utterance: int
    talker: int
    azimuth_deg: float  # [0, 360), counter-clockwise from the robot's front
    azimuth_confidence: float  # the probability of being within 10 degrees
    elevation_deg: float | None = _null()  # up from the horizontal
    mirror_deg: float | None = None  # the other candidate, where the array cannot tell the two apart
    azimuth_world_deg: float | None = None  # once a yaw has been given


class SpeechStart(Located, kw_only=True, tag="speech_start"):
    start: float


class Bearing(Located, kw_only=True, tag="bearing"):
    pass


class Partial(Event, kw_only=True, tag="partial"):
    utterance: int
    text: str
    stable: str


class Ended(Located, kw_only=True):
    start: float
    end: float
    reason: EndReason
    evidence: float  # how much near speech there was: about its seconds, less in noise

    @property
    def instant(self) -> float:
        return self.end


class SpeechEnd(Ended, kw_only=True, tag="speech_end"):
    pass


class TimedWord(msgspec.Struct, frozen=True):
    word: str
    start: float  # seconds
    end: float
    confidence: float  # 0..1


class Rejection(msgspec.Struct, frozen=True):
    """Why a final has no text."""

    reason: str  # not a Literal, so that a client still reads the reasons of a later release
    text: str | None = None  # that was withheld; never act on it
    text_confidence: float | None = None


class Final(Ended, kw_only=True, tag="final"):
    text: str
    text_confidence: float | None
    status: Status
    words: tuple[TimedWord, ...] | None = _null()  # of `text`, in audio seconds
    rejection: Rejection | None = _null()  # unless `status` is ok
    language: str | None = _null()  # that was transcribed
    voice: int | None = _null()  # stays with a person, wherever they stand
    person: str | None = _null()  # their enrolled name
    addressed: bool | None = _null()  # said to the robot; only with a wake word or `attend`
    intent: str | None = _null()  # only if a sentence of the grammar was said
    slots: dict[str, Any] | None = _null()
    intent_confidence: float | None = _null()  # the probability that the intent and all slots are right


class Wake(Located, kw_only=True, tag="wake"):
    word: str


class StopWord(Located, kw_only=True, tag="stop_word"):
    word: str


class Sound(Event, kw_only=True, tag="sound"):
    utterance: int
    start: float  # the audio second of the first sample
    pcm: bytes  # 16 kHz mono, 16 bits, little-endian

    @property
    def instant(self) -> float:
        return self.start


class Attended(msgspec.Struct, frozen=True, omit_defaults=True):
    """Whom the robot is talking with, as far as that is known."""

    voice: int | None = None
    person: str | None = None
    azimuth_deg: float | None = None  # where they last spoke, from the robot's front as it is now


class Health(Event, kw_only=True, tag="health"):
    state: State
    problems: list[str]
    lag_s: float
    # How long the oldest unfinished final has waited. The factory makes msgspec send 0 too.
    recognition_lag_s: float = msgspec.field(default_factory=float)
    dropped: dict[str, int]
    last_seq: dict[str, int]
    ignored_sectors_deg: tuple[tuple[float, float], ...] = ()
    attended: Attended | None = None
    muted_s: float = 0.0  # for how much longer a `speaking` message keeps it from hearing
    preparing: str | None = None  # the work of a first start
    fetched_mb: float = 0.0  # of the model, during that work


class Scope(Event, kw_only=True, tag="scope"):
    directions: list[float]  # speech evidence in 0..1, at even steps counter-clockwise from the front
    levels_db: list[float]  # dBFS of each microphone
    speech_probability: float


AnyEvent = SpeechStart | Bearing | Partial | SpeechEnd | Final | Wake | StopWord | Sound | Health | Scope


def copy_location(event: Located) -> dict[str, Any]:
    """The fields that `Located` adds to `Event`."""
    return {name: getattr(event, name) for name in Located.__struct_fields__[len(Event.__struct_fields__) :]}


class Envelope(TypedDict):
    v: int
    source: str
    run: str
    seq: int
    at: float


class Stamper:
    """Gives each event of one run the fields that all events share."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.run = uuid.uuid4().hex[:12]
        self.last_seq: dict[str, int] = {}

    def envelope(self, kind: type[Event], at: float) -> Envelope:
        name = str(kind.__struct_config__.tag)
        self.last_seq[name] = seq = self.last_seq.get(name, 0) + 1
        return Envelope(v=VERSION, source=self.source, run=self.run, seq=seq, at=round(at, 3))


encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(AnyEvent).decode
