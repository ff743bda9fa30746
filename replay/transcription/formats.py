"""Writes segments as text, SRT, WebVTT or JSON. No word or name can act as markup in any of them."""

import html
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

import msgspec
from msgspec.structs import replace

from replay.transcription.cues import Cue, make_cues
from replay.transcription.segments import Segment
from robot_listen.plain import plain

JSON_VERSION = 1
UNKNOWN_SPEAKER = "Unknown"
MISSING_TEXT = "[not transcribed]"
# SRT has no escapes, and players obey HTML tags and ASS overrides in it. These are their full-width forms.
SRT_SUBSTITUTES = {ord(character): ord(character) + 0xFEE0 for character in "<>{}\\"}

Formatter = Callable[[Sequence[Segment]], Iterator[str]]


def format_text(segments: Sequence[Segment]) -> Iterator[str]:
    has_headings = len({segment.audio for segment in segments}) > 1
    for index, (name, group) in enumerate(groupby(_sanitise_segments(segments), lambda one: one.audio)):
        if has_headings:
            yield "\n" * bool(index) + f"# {plain(name)}\n"
        for segment in group:
            start, end = (_format_time(round(1000 * s), ".")[:-2] for s in (segment.start, segment.end))
            yield f"[{start} - {end}] {segment.speaker}: {segment.text}\n"


def format_srt(segments: Sequence[Segment]) -> Iterator[str]:
    cues = make_cues(_sanitise_segments(segments, SRT_SUBSTITUTES), lambda segment: f"{segment.speaker}: ")
    for number, cue in enumerate(cues, 1):
        yield "\n".join([str(number), _format_span(cue, ","), *cue.lines, "\n"])


def format_webvtt(segments: Sequence[Segment]) -> Iterator[str]:
    yield "WEBVTT\n\n"
    for cue in make_cues(_sanitise_segments(segments), lambda _: ""):
        speaker, text = (html.escape(part, quote=False) for part in (str(cue.speaker), "\n".join(cue.lines)))
        yield f"{_format_span(cue, '.')}\n<v {speaker}>{text}</v>\n\n"


def format_json(segments: Sequence[Segment]) -> Iterator[str]:
    """One segment a line, so that two transcripts can be compared with diff."""
    yield f'{{"v": {JSON_VERSION}, "segments": ['
    for index, segment in enumerate(segments):
        yield f"{',' * bool(index)}\n{msgspec.json.encode(segment).decode()}"
    yield "\n]}\n"


FORMATTERS: dict[str, Formatter] = {
    ".txt": format_text,
    ".srt": format_srt,
    ".vtt": format_webvtt,
    ".json": format_json,
}
SUBTITLE_SUFFIXES = (".srt", ".vtt")


def _sanitise_segments(
    segments: Iterable[Segment], substitutes: dict[int, int] | None = None
) -> Iterator[Segment]:
    """Each with a speaker and a text, as one line of printable characters."""
    for segment in segments:
        speaker, text = (
            " ".join(plain(value or "").translate(substitutes or {}).split())
            for value in (segment.speaker, segment.text)
        )
        yield replace(segment, speaker=speaker or UNKNOWN_SPEAKER, text=text or MISSING_TEXT)


def _format_span(cue: Cue, separator: str) -> str:
    return f"{_format_time(cue.start_ms, separator)} --> {_format_time(cue.end_ms, separator)}"


def _format_time(time_ms: int, separator: str) -> str:
    minutes, milliseconds = divmod(time_ms, 60_000)
    return (
        f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{separator}{milliseconds % 1000:03}"
    )
