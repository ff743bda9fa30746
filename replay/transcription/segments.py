"""The unit of a transcript. docs/transcribe.md describes each field."""

from msgspec import Struct

from robot_listen.events import Final, Status, TimedWord


class Segment(Struct, frozen=True, kw_only=True):
    audio: str  # the clip's name
    speaker: str | None
    start: float  # audio seconds
    end: float
    time: float | None  # of `start` on a bag's clock
    azimuth_deg: float | None
    text: str
    text_confidence: float | None
    language: str | None
    status: Status
    words: tuple[TimedWord, ...] | None


def make_segment(final: Final, clip_name: str, speaker: str | None) -> Segment:
    return Segment(
        audio=clip_name,
        speaker=speaker,
        start=final.start,
        end=final.end,
        time=None if final.time is None else round(final.time - final.end + final.start, 6),
        azimuth_deg=final.azimuth_deg if final.azimuth_confidence else None,
        text=final.text,
        text_confidence=final.text_confidence,
        language=final.language,
        status=final.status,
        words=final.words,
    )
