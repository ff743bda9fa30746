"""`robot-listen live`."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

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
from robot_listen.cli.service_options import (
    DeviceOption,
    FormatOption,
    InputOption,
    KeysOption,
    PlaybackOption,
    PublishOption,
    open_server,
    prompt_exit,
    tune_process,
    with_service,
)
from robot_listen.plain import plain

log = logging.getLogger(__name__)


def live(
    device: DeviceOption = None,
    pipe: InputOption = None,
    sample_format: FormatOption = None,
    playback: PlaybackOption = None,
    dashboard: Annotated[bool, Option("--dashboard", help="Show what is heard.")] = False,
    record: Annotated[
        Path | None, Option(metavar="DIR", help="Save the raw audio and the events, for replay.")
    ] = None,
    publish: PublishOption = None,
    control: Annotated[
        str | None, Option(metavar="ADDRESS", help="Where requests come in. Default: tcp://127.0.0.1:5557.")
    ] = None,
    keys: KeysOption = None,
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
    """Listen to a microphone array and publish bearings and text."""
    from msgspec.structs import replace

    from robot_listen.arrays import load_array
    from robot_listen.capture.devices import choose_array
    from robot_listen.capture.pipe import PipeInput, check_input, input_name
    from robot_listen.capture.second_input import open_inputs, with_loopback
    from robot_listen.config import load_config
    from robot_listen.dashboard.display import Display
    from robot_listen.recognition.models import resolve_asr
    from robot_listen.service.health import HealthLog
    from robot_listen.service.loop import Service
    from robot_listen.transport.control_socket import ControlSocket
    from robot_listen.transport.publisher import Publisher

    settings = load_config(config, array, asr)
    settings = with_conversation(
        settings, language, vocabulary, wake_words, voices, people, sound, stop_words, grammar
    )
    settings = with_service(settings, device=device, input=pipe, format=sample_format, playback=playback)
    settings = with_service(settings, publish=publish, control=control, keys=keys)
    pipe, playback = settings.service.input, settings.service.playback
    if pipe is None:
        chosen = choose_array(settings.array, settings.service.device)
    else:
        check_input(pipe)
        chosen = settings.array or load_array()
    asr = resolve_asr(settings.asr, paced=True, language=settings.language)
    settings = replace(settings, array=with_loopback(chosen, playback), asr=asr)
    outlet, heap = Display() if dashboard else HealthLog(), tune_process()
    with prompt_exit(), ExitStack() as stack:
        server = stack.enter_context(open_server(settings.service.keys))
        outlets = Publisher(server, settings.service.publish), outlet
        inlets = [ControlSocket(server, settings.service.control)]
        service = stack.enter_context(Service(settings, outlets, inlets, record=record, heap=heap))
        log.info(
            "Capturing %d channels of %s at %d Hz. Events: %s  Control: %s",
            *(chosen.channel_count, input_name(pipe) if pipe else f"'{plain(chosen.device)}'", chosen.rate),
            *(settings.service.publish, settings.service.control),
        )
        if isinstance(outlet, Display):  # only now, or it would hide a first start's progress
            stack.enter_context(outlet)
        piped = PipeInput(pipe, settings.service.format, chosen, service.waker.wake) if pipe else None
        service.listen(open_inputs(chosen, playback, service.waker.wake, piped), settings)
        raise Exit
