"""Streams each clip through a listener, and writes the transcript."""

import logging
import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import repeat
from pathlib import Path

from msgspec.structs import replace

from replay.batch.guarded import GuardedRunner
from replay.batch.progress import show_progress
from replay.batch.sources import Source, open_source, people_for
from replay.batch.tasks import Task
from replay.datasets.outputs import is_stream
from replay.datasets.overwriting import write_output
from replay.datasets.privacy import is_private
from replay.transcription.formats import FORMATTERS, SUBTITLE_SUFFIXES, format_text
from replay.transcription.segments import Segment, make_segment
from replay.transcription.speakers import label_speakers
from replay.transcription.voice_clusters import reassign_voices
from robot_listen.attention.voiceprint import Voiceprint, shipped_encoder
from robot_listen.capture.checks import describe_faults
from robot_listen.errors import ListenError
from robot_listen.events import Final
from robot_listen.plain import plain
from robot_listen.recognition.guard import RecogniserUnusable
from robot_listen.recognition.jobs import Excerpt
from robot_listen.recognition.models import load_recogniser
from robot_listen.settings import RecognitionSettings

log = logging.getLogger(__name__)

Outputs = dict[Path | None, list[Task]]  # the clips of each file; None is standard output


def assign_outputs(tasks: list[Task], out: Path | None) -> Outputs:
    """A subtitle file has one timeline, so several clips get NAME.1.srt, NAME.2.srt and so on."""
    if out and out.suffix.lower() not in FORMATTERS and not is_stream(out):
        raise ListenError(f"--out {out} names no transcript format. End it in {', '.join(FORMATTERS)}.")
    if out and out.suffix.lower() in SUBTITLE_SUFFIXES and len(tasks) > 1:
        return {out.with_suffix(f".{number}{out.suffix}"): [task] for number, task in enumerate(tasks, 1)}
    return {out: tasks}


def write_transcripts(outputs: Outputs, *, by_voice: bool) -> int:
    """Returns how many clips had a problem."""

    @cache
    def get_runner(asr: str, settings: RecognitionSettings) -> GuardedRunner | None:
        return None if asr == "none" else GuardedRunner(partial(load_recogniser, asr, settings))

    failure_count = 0
    for path, tasks in outputs.items():
        segments, has_problem = list[Segment](), False
        for task in tasks:
            runner = get_runner(task.config.asr, task.config.recognition)
            clip_segments, problem = _transcribe_clip(task, runner, by_voice)
            segments += clip_segments
            if problem or not clip_segments:
                log.warning(plain(f"{task.name}: {problem or 'No speech.'}"))
            failure_count += bool(problem)
            has_problem |= bool(problem)
        # As after a wrong --array: a failure must not replace an earlier transcript with an empty one.
        if not has_problem or any(segment.status != "error" for segment in segments):
            _write_segments(path, segments, tasks)
    return failure_count


def _transcribe_clip(
    task: Task, runner: GuardedRunner | None, by_voice: bool
) -> tuple[list[Segment], str | None]:
    """The clip's speech in order of its start, and what went wrong, if anything."""
    by_voice |= task.config.array is not None and task.config.array.is_mono
    finals, embeddings, problem = list[Final](), list[Voiceprint | None](), None
    if runner:
        runner.reset()
    try:
        with open_source(replace(task, config=replace(task.config, voices=True)), runner) as source:
            for final, excerpt in _read_speech(source):
                finals.append(final)
                embeddings.append(shipped_encoder().print_of(excerpt.clean()) if by_voice else None)
            listener = source.listener
            if len(listener.faults) < len(listener.levels_db):  # all of them: only silence
                for warning in describe_faults(listener.faults, listener.array) + listener.array_problems:
                    log.warning(plain(f"{task.name}: {warning}"))
    except RecogniserUnusable:
        raise
    except ListenError as error:
        problem = str(error)
    if runner and runner.failures:
        problem = problem or runner.failures[0]
    if by_voice:
        reassign_voices(finals, embeddings, people_for(task.config))
    finals.sort(key=lambda final: final.start)
    speakers = label_speakers(finals, by_voice=by_voice)
    return list(map(make_segment, finals, repeat(task.name), speakers)), problem


def _read_speech(source: Source) -> Iterator[tuple[Final, Excerpt]]:
    """Each final that is a person's speech, with its audio. It shows the progress."""
    excerpts: dict[int, Excerpt] = {}
    source.listener.partials, source.listener.on_utterance = False, excerpts.__setitem__
    with show_progress(source.input.duration_s, "Transcribing", "s") as set_completed:
        for events in source.feed_pieces():
            set_completed(int(source.listener.seconds))
            for final in (event for event in events if isinstance(event, Final)):
                excerpt = excerpts.pop(final.utterance)
                if final.status not in ("no_speech", "own_voice"):
                    yield final, excerpt


def _write_segments(path: Path | None, segments: Sequence[Segment], tasks: Sequence[Task]) -> None:
    if path is None:
        sys.stdout.writelines(format_text(segments))
        return
    chunks = (text.encode() for text in FORMATTERS.get(path.suffix.lower(), format_text)(segments))
    write_output(path, chunks, private=is_private((file for one in tasks for file in one.audio_paths), path))
    subject = tasks[0].name if len(tasks) == 1 else f"{len(tasks)} clips"
    log.info(plain(f"Wrote {len(segments)} utterance{'s' * (len(segments) != 1)} of {subject} to {path}."))
