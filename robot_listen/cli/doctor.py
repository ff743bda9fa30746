"""`robot-listen doctor`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from robot_listen.cli.models import try_out
from robot_listen.cli.options import ArrayOption, AsrOption, ConfigOption, LanguageOption
from robot_listen.cli.service_options import DeviceOption, PlaybackOption
from robot_listen.errors import ListenError
from robot_listen.plain import plain

if TYPE_CHECKING:
    from robot_listen.arrays import Array
    from robot_listen.calibration.observation import Observation
    from robot_listen.config import Config

LISTEN_S = 2.0
PATIENCE_S = 10.0  # for speech, at each side
ASKED_SIDES = 4
MAX_TURN_DEG = 20.0  # less may be in where the person stood
SOUND_PEAK = 0.5
LEAST_ERLE_DB = 12.0  # with less, a person must outshout the robot

Findings = Iterator[tuple[str, str]]  # a verdict and its line


def doctor(
    device: DeviceOption = None,
    playback: PlaybackOption = None,
    config: ConfigOption = None,
    array: ArrayOption = None,
    asr: AsrOption = None,
    language: LanguageOption = None,
) -> None:
    """Check the device, each channel and the echo, ask for speech, and name each fault with its remedy."""
    from robot_listen.cli.service_options import with_service
    from robot_listen.config import load_config, with_options

    settings = with_options(load_config(config, array, asr), {"language": language} if language else {})
    settings, problems = with_service(settings, device=device, playback=playback), 0
    for check in (_audio, _model):
        for verdict, line in _caught(check(settings)):
            problems += verdict == "PROBLEM"
            print(f"{verdict:8}{plain(line)}", flush=True)
    if problems:
        raise ListenError(f"Found {problems} problem{'s' * (problems > 1)}, named above.")


def _caught(findings: Findings) -> Findings:
    try:
        yield from findings
    except ListenError as error:
        yield "PROBLEM", str(error)


def _audio(config: "Config") -> Findings:
    import numpy as np

    from robot_listen.capture.checks import diagnose
    from robot_listen.capture.devices import choose_array, list_devices
    from robot_listen.capture.microphone import take_sample

    if config.service.input is not None:
        yield "skipped", "The microphones come through `input`. `live` reports their faults in its health."
        return
    devices = list_devices()
    yield "ok", f"PortAudio finds {len(devices)} input device{'s' * (len(devices) != 1)}."
    for name, channels, host_api in devices:
        yield "", f"  {name}  ({host_api}, up to {channels} channels)"
    array = choose_array(config.array, config.service.device)
    samples = take_sample(array, LISTEN_S)
    yield "ok", f"'{array.device}' gives {array.channel_count} channels at {array.rate} Hz."
    for channel, power in enumerate(samples.astype(float).var(axis=0)):
        role = "microphone" if channel in array.microphone_channels else "unused"
        level = f"{10 * np.log10(power):.0f} dBFS" if power else "silent"
        yield "", f"  channel {channel}  {level:>9}  {'loopback' if channel == array.loopback else role}"
    faults = diagnose(samples, array)
    yield from (("PROBLEM", fault) for fault in faults)
    if not faults:
        yield "ok", "Each microphone has a signal of its own, and none clips."
        if config.service.playback is not None or array.loopback is not None:
            yield from _caught(_echo(array, config.service.playback))
        if not array.is_mono:
            yield from _speech(array)


def _echo(array: "Array", playback: str | None) -> Findings:
    import numpy as np
    import soundfile

    from replay.bundled import FOLDER
    from robot_listen.capture.echo_check import play_and_measure

    sound = soundfile.read(FOLDER / "speech/sentence-9.flac", dtype="float32")[0]
    yield "", "Playing a sentence through the default output. Please keep quiet."
    # An array may have a loopback channel that the robot does not use.
    unused = "skipped" if playback is None else "PROBLEM"
    try:
        echo = play_and_measure(array, playback, sound * np.float32(SOUND_PEAK / np.abs(sound).max()))
    except ListenError as error:
        yield unused, str(error)
        return
    if not echo.was_played:
        remedy = "Make its card the default output, or give --playback monitor."
        yield unused, f"The sound did not come back as playback, so nobody can interrupt the robot. {remedy}"
    elif echo.delay_s is None:
        yield (
            unused,
            "The microphones did not hear the sound within 0.9 s. Check the loudspeaker and its volume.",
        )
    else:
        yield (
            "ok",
            f"The echo comes after {1000 * echo.delay_s:.0f} ms, at a drift of {round(echo.drift_ppm)} ppm.",
        )
        line = f"The AEC removes {echo.erle_db:.0f} dB and leaves {echo.left_db:.0f} dB over the noise."
        if echo.erle_db < LEAST_ERLE_DB < echo.left_db:
            yield (
                "PROBLEM",
                f"{line} Lower the volume, and turn off the output's sound effects.",
            )
        else:
            yield "ok", line


def _speech(array: "Array") -> Findings:
    from robot_listen.calibration.diagnosis import MIN_SIDES, diagnose
    from robot_listen.capture.checks import describe_faults
    from robot_listen.capture.takes import SIDES, TakeFinder, interview

    finder, takes = TakeFinder(array, array.rate), []
    for turn in interview(array, finder, [(side, PATIENCE_S) for side in SIDES[:ASKED_SIDES]]):
        if isinstance(turn, str):
            yield "", turn
        else:
            takes.append(turn)
    problems = describe_faults(finder.survey.faults, array)
    whole = [take for take in takes if len(take.mics) == len(array.positions)]
    if not problems and len(whole) >= MIN_SIDES:
        problems = list(map(str, diagnose(array, whole))) or _mounting(array, whole)
        if not problems:
            yield "ok", f"Speech from {len(whole)} sides arrives as the array file says."
    elif not problems:
        yield (
            "skipped",
            f"The wiring and the positions are unchecked: that takes speech from {MIN_SIDES} sides.",
        )
    yield from (("PROBLEM", problem) for problem in problems)


def _mounting(array: "Array", takes: list["Observation"]) -> list[str]:
    from robot_listen.calibration.learning import learn
    from robot_listen.capture.takes import SIDES

    turn = learn(array, takes, SIDES[: len(takes)]).turn
    remedy = "Check the order of the channels, or run `robot-listen calibrate`."
    if turn.flipped:
        return [f"Bearings are mirrored, as when the array hangs upside down. {remedy}"]
    return [f"Bearings are {abs(turn.degrees):.0f} degrees off. {remedy}"] * (
        abs(turn.degrees) > MAX_TURN_DEG
    )


def _model(config: "Config") -> Findings:
    from robot_listen.recognition.models import external_backend, is_cached, resolve_asr

    name = resolve_asr(config.asr, paced=True, language=config.language)
    if external_backend(name):
        try_out(name)
    elif not is_cached(name):
        raise ListenError(f"The model {name} is missing. With a network, run: robot-listen models {name}")
    yield "ok", "No recogniser is needed." if name == "none" else f"The model {name} is ready."
