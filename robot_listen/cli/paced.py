"""Plays clips and recordings at their own speed through the live service: `demo`, and paced `replay`."""

from collections.abc import Set
from contextlib import ExitStack
from itertools import cycle, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

from typer import Exit, Option

from robot_listen.cli.options import (
    ArrayOption,
    AsrOption,
    ConfigOption,
    GrammarOption,
    LanguageOption,
    PeopleOption,
    SoundOption,
    StopWordOption,
    VocabularyOption,
    VoicesOption,
    WakeWordOption,
    with_conversation,
)
from robot_listen.cli.service_options import open_server, prompt_exit, tune_process, with_service

if TYPE_CHECKING:
    from robot_listen.config import Config
    from robot_listen.events import AnyEvent


def demo(
    publish: Annotated[
        str | None, Option(metavar="ADDRESS", help="Also publish the events, as at tcp://127.0.0.1:5556.")
    ] = None,
    loop: Annotated[bool, Option("--loop", help="Play it again and again, until Ctrl-C.")] = False,
    config: ConfigOption = None,
    array: ArrayOption = None,
    asr: AsrOption = None,
    language: LanguageOption = None,
    vocabulary: VocabularyOption = None,
    wake_words: WakeWordOption = None,
    stop_words: StopWordOption = None,
    grammar: GrammarOption = None,
    voices: VoicesOption = False,
    people: PeopleOption = None,
    sound: SoundOption = False,
) -> None:
    """Play a call and an order on the dashboard. It needs no hardware."""
    from msgspec.structs import replace

    from replay.bundled import FOLDER
    from robot_listen.config import load_config, load_grammar, read_phrases

    settings = load_config(config, array or "ring16", asr)
    settings = with_conversation(
        settings, language, vocabulary, wake_words, voices, people, sound, stop_words, grammar
    )
    settings = replace(
        settings,
        wake_words=settings.wake_words or (("Jarvis",) if settings.asr != "none" else ()),
        vocabulary=settings.vocabulary or read_phrases(FOLDER / "menu.txt"),
        grammar=settings.grammar or load_grammar(FOLDER / "orders.yaml"),
        voices=True,
    )
    # Unasked, it publishes nothing: a robot's programs would obey the scene's commands.
    scene = [FOLDER / "demo.flac"]
    play(scene, settings, dashboard=True, publish=publish, events=None, bind=bool(publish), loop=loop)


def play(
    paths: list[Path],
    config: "Config",
    *,
    dashboard: bool,
    publish: str | None,
    events: Path | None,
    yaw: bool = True,
    partials: bool = True,
    bind: bool = True,
    loop: bool = False,
    explicit_keys: Set[str] = frozenset(),
) -> None:
    """With `bind`, it publishes at `publish` or the address in `config`."""
    from msgspec.structs import replace

    from replay.batch.planning import plan
    from replay.batch.sources import open_input, people_for
    from replay.datasets.discovery import files_of, find_clips
    from replay.datasets.outputs import check_outputs, writing
    from replay.datasets.overwriting import record_file_digest
    from robot_listen.capture.pieces import BLOCK_S
    from robot_listen.capture.sources import Playback
    from robot_listen.dashboard.display import Display
    from robot_listen.service.loop import Service
    from robot_listen.transport.protocol import Outlet
    from robot_listen.transport.publisher import Publisher

    entries = find_clips(paths)
    check_outputs([events], [*paths, *files_of(entries)])
    sockets = with_service(config, publish=publish).service  # never those that a recording remembers
    planned = plan(entries, config, paced=True, yaw=yaw, explicit_keys=explicit_keys)
    tasks = [replace(task, config=replace(task.config, service=sockets)) for task in planned]
    heap, display = tune_process(), Display(full_screen=dashboard)
    with prompt_exit(), ExitStack() as stack:
        outlets: list[Outlet] = [display]
        if bind:
            outlets.insert(0, Publisher(stack.enter_context(open_server(sockets.keys)), sockets.publish))
        if events:
            stack.enter_context(writing(events))
            stack.callback(record_file_digest, events)
            outlets.append(_EventFile(stack.enter_context(events.open("wb")), partials))
        # Recordings may differ in their recogniser, and a service holds one.
        groups = groupby(tasks, lambda task: (task.config.asr, task.config.recognition))
        for index, (_, group) in enumerate(groups):
            alike = list(group)
            with Service(alike[0].config, outlets, heap=heap) as service:
                if index == 0:  # only now, or it would hide a first start's progress
                    stack.enter_context(display)
                for task in alike:
                    with open_input(task, BLOCK_S) as clip:
                        playback = Playback(cycle(clip.pieces) if loop else clip.pieces, clip.rate)
                        service.listen(playback, task.config, task.name, people_for(task.config))
                    if service.stopping:
                        raise Exit


class _EventFile:
    def __init__(self, file: BinaryIO, partials: bool) -> None:
        self._file = file
        self.wants = frozenset({"partial"} if partials else ())

    def show(self, event: "AnyEvent") -> None:
        from robot_listen.events import encode

        if event.type in self.wants or event.type not in ("partial", "scope"):
            self._file.write(encode(event) + b"\n")
            self._file.flush()
