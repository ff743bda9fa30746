"""The listener's settings, one table for each stage. configs/default.toml explains them."""

from typing import Annotated, Literal

from msgspec import Meta

from robot_listen.grammar_file import GrammarFile
from robot_listen.toml_files import Table

Probability = Annotated[float, Meta(gt=0, lt=1)]
Angle = Annotated[float, Meta(ge=-360, le=360)]
Sectors = Annotated[
    tuple[tuple[Angle, Angle], ...], Meta(max_length=16)
]  # each counter-clockwise, from and to
Hangover = Annotated[float, Meta(ge=0.25, le=3)]
Frame = Literal["robot", "world"]

MAX_PHRASES, MAX_PHRASE_CHARACTERS, MAX_WAKE_WORDS = 10_000, 80, 8
Phrase = Annotated[str, Meta(max_length=MAX_PHRASE_CHARACTERS, pattern=r"\w")]
Phrases = Annotated[tuple[Phrase, ...], Meta(max_length=MAX_PHRASES)]


class VadSettings(Table, kw_only=True, frozen=True):
    model: Literal["silero", "webrtc"] = "silero"
    threshold: Probability = 0.5
    pre_roll_s: Annotated[float, Meta(ge=0, le=1)] = 0.3
    hangover_s: Hangover = 0.5
    adaptive_hangover: bool = True
    grammar_hangover_s: Hangover = 1.0
    max_length_s: Annotated[float, Meta(ge=2, le=22)] = 20.0
    doze: bool = False


class RecognitionSettings(Table, kw_only=True, frozen=True):
    decoder: Literal["rnnt", "ctc"] = "rnnt"
    dereverberation: bool = True
    lead_in_s: Annotated[float, Meta(ge=0, le=1)] = 0.7
    beam_size: Annotated[int, Meta(ge=1, le=10)] = 1
    search_below: Annotated[float, Meta(ge=0, le=1)] = 0.75
    padding_s: Annotated[float, Meta(ge=1, le=14)] = 6.0
    threads: Annotated[int, Meta(ge=1, le=64)] = 1
    partial_every_s: Annotated[float, Meta(ge=0.2, le=10)] = 0.6


class Settings(Table, kw_only=True, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=100)] = "robot-listen"
    max_talkers: Annotated[int, Meta(ge=1, le=4)] = 3
    ignore_sectors_deg: Sectors = ()
    ignore_frame: Frame = "robot"
    language: str = "en"
    vocabulary: Phrases = ()
    wake_words: Annotated[tuple[Phrase, ...], Meta(max_length=MAX_WAKE_WORDS)] = ()
    stop_words: Annotated[tuple[Phrase, ...], Meta(max_length=MAX_WAKE_WORDS)] = ()
    grammar: GrammarFile | str | None = None  # or its file's name
    attention_s: Annotated[float, Meta(ge=0, le=3600)] = 15.0
    voices: bool = False
    people: str | None = None  # the folder that `robot-listen enrol` fills; turns `voices` on
    sound: bool = False
    vad: VadSettings = VadSettings()
    recognition: RecognitionSettings = RecognitionSettings()
