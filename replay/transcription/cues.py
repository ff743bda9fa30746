"""Cuts segments into subtitle cues at word times."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from rich.cells import cell_len

from replay.transcription.segments import Segment
from robot_listen.events import TimedWord
from robot_listen.recognition.word_times import retime_words
from robot_listen.recognition.words import find_word_spans

MAX_CUE_MS, MIN_CUE_MS = 7000, 1000
MAX_LINE_CELLS = 42
PUNCTUATION_PAUSE_S = 0.3  # what a punctuation mark counts for, in choosing where to cut
OFF_CENTRE_COST_S = 1.0  # for a cut at the very edge, against one in the middle


class Cue(NamedTuple):
    start_ms: int
    end_ms: int
    speaker: str | None
    lines: tuple[str, ...]  # one or two


def make_cues(segments: Iterable[Segment], get_prefix: Callable[[Segment], str]) -> list[Cue]:
    """In order of their start. `get_prefix` gives the text that each of a segment's cues begins with."""
    cues = [cue for segment in segments for cue in _split_segment(segment, get_prefix(segment))]
    cues.sort(key=lambda cue: cue.start_ms)
    # A short cue stays long enough to be read, unless the next one starts.
    for index, cue in enumerate(cues):
        next_starts = [following.start_ms for following in cues[index + 1 : index + 2]]
        end_ms = max(cue.end_ms, cue.start_ms + 1, min([cue.start_ms + MIN_CUE_MS, *next_starts]))
        cues[index] = cue._replace(end_ms=end_ms)
    return cues


def _split_segment(segment: Segment, prefix: str) -> Iterator[Cue]:
    text, spans = segment.text, find_word_spans(segment.text)
    # Without word times, the words are spread evenly over the segment.
    words = retime_words(segment.words or [TimedWord("", segment.start, segment.end, 0.0)], text)

    def wrap_lines(first: int, stop: int) -> tuple[str, ...]:
        """One line if it fits, or else the two that are closest in width."""
        start_index, stop_index = spans[first][0], spans[stop - 1][1]
        line = prefix + text[start_index:stop_index]
        splits = [
            (prefix + text[start_index : before[1]], text[after[0] : stop_index])
            for before, after in pairwise(spans[first:stop])
        ]
        splits += [(prefix.rstrip(), text[start_index:stop_index])] if prefix else []
        return (line,) if cell_len(line) <= MAX_LINE_CELLS else min([(line,), *splits], key=_measure_width)

    def split_words(first: int, stop: int) -> Iterator[Cue]:
        start_ms, end_ms = (max(0, round(1000 * s)) for s in (words[first].start, words[stop - 1].end))
        lines = wrap_lines(first, stop)
        max_cells = max(MAX_LINE_CELLS, cell_len(prefix))
        if stop - first == 1 or (end_ms - start_ms <= MAX_CUE_MS and _measure_width(lines) <= max_cells):
            yield Cue(start_ms, min(end_ms, start_ms + MAX_CUE_MS), segment.speaker, lines)
            return

        def score_cut(index: int) -> float:
            pause_s = words[index].start - words[index - 1].end
            pause_s += PUNCTUATION_PAUSE_S * (not words[index - 1].word[-1].isalnum())
            return pause_s - OFF_CENTRE_COST_S * abs(2 * index - first - stop) / (stop - first)

        cut = max(range(first + 1, stop), key=score_cut)
        yield from split_words(first, cut)
        yield from split_words(cut, stop)

    return split_words(0, len(words)) if words else iter(())


def _measure_width(lines: tuple[str, ...]) -> int:
    return max(map(cell_len, lines))
