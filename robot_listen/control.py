"""What the robot can tell its listener."""

import unicodedata
from typing import Annotated

import msgspec
from msgspec import Meta

from robot_listen.errors import ListenError
from robot_listen.settings import MAX_PHRASE_CHARACTERS, Angle, Frame, Hangover, Phrases, Sectors

MAX_SPEAKING_S = 600.0
MAX_SPEAKING_CHARACTERS = 4000

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Voice = Annotated[int, Meta(ge=1)]
Person = Annotated[str, Meta(max_length=MAX_PHRASE_CHARACTERS, pattern=r"\w")]


def normalise_name(person: str) -> str:
    """The one spelling of a person's name: NFC, with single spaces between its words."""
    return " ".join(unicodedata.normalize("NFC", person).split())


def _normalise_person(message: "Attend | Enrol | Forget") -> None:
    if isinstance(message.person, str):
        msgspec.structs.force_setattr(message, "person", normalise_name(message.person))


class _Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, tag_field="type"):
    pass


class Yaw(_Message, frozen=True, omit_defaults=False, tag="yaw"):
    """The array's heading, counter-clockwise. `time` is on the receiver's clock; None means now."""

    yaw_deg: Annotated[float, Meta(ge=-1e9, le=1e9)]
    time: Annotated[float, Meta(ge=-1e12, le=1e12)] | None = None


class Speaking(_Message, frozen=True, tag="speaking"):
    """The robot talks for this long from now; 0 ends it. `text` is what it says."""

    seconds: Annotated[float, Meta(ge=0, le=MAX_SPEAKING_S)]
    text: Annotated[str, Meta(max_length=MAX_SPEAKING_CHARACTERS)] | None = None


class Ignore(_Message, frozen=True, tag="ignore"):
    """Replaces the sectors from which speech counts as noise. After `seconds`, the earlier ones return."""

    sectors_deg: Sectors
    frame: Frame = "robot"
    seconds: Seconds | None = None


class Vocabulary(_Message, frozen=True, tag="vocabulary"):
    """Replaces the names and phrases to expect."""

    phrases: Phrases


class Expect(_Message, frozen=True, tag="expect"):
    """For the next answer, if it begins within `seconds`. With no field, the defaults again."""

    intents: tuple[str, ...] | None = None  # only these
    lists: dict[str, Phrases] | None = None  # the values of the grammar's lists
    hangover_s: Hangover | None = None  # the pause that ends it
    seconds: Seconds | None = None


class Attend(_Message, frozen=True, tag="attend"):
    """Whom the robot talks with, for `seconds` or until further notice. With nobody named, nobody."""

    voice: Voice | None = None
    person: Person | None = None
    azimuth_deg: Angle | None = None
    seconds: Seconds | None = None

    def __post_init__(self) -> None:
        if (self.voice, self.person, self.azimuth_deg).count(None) < 2:
            raise ListenError("`attend` takes only one of `voice`, `person` and `azimuth_deg`")
        _normalise_person(self)


class Enrol(_Message, frozen=True, tag="enrol"):
    """Names a voice that was just heard."""

    voice: Voice
    person: Person

    def __post_init__(self) -> None:
        _normalise_person(self)


class Forget(_Message, frozen=True, tag="forget"):
    """Deletes a person's voice print."""

    person: Person

    def __post_init__(self) -> None:
        _normalise_person(self)


Control = Yaw | Speaking | Ignore | Vocabulary | Expect | Attend | Enrol | Forget


def checked(message: Control) -> Control:
    """Holds a message made in Python to the limits that decoding holds one from a socket to."""
    try:
        valid: Control = msgspec.convert(msgspec.to_builtins(message, enc_hook=float), Control)
    except (msgspec.ValidationError, TypeError) as error:
        raise ListenError(f"{message!r} is no valid control message: {error}.") from error
    return valid
