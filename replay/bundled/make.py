"""Makes the bundled speech, the sample data set and the demo scene.

    pip install piper-tts ".[simulate]" && python -m replay.bundled.make

The voices are from Piper (rhasspy/piper-voices), trained on public-domain recordings.
"""

from pathlib import Path

import numpy as np
import pyroomacoustics
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from scipy.signal import lfilter

from replay.bundled import FOLDER
from robot_listen.arrays import load_array
from robot_listen.units import RATE, Doubles

LJSPEECH, JOHN, CORI = "en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"
SCRIPT = {
    "sentence-0": (LJSPEECH, "Please bring a glass of water to the table."),
    "sentence-1": (JOHN, "Can you show me the way to the station?"),
    "sentence-2": (CORI, "I left my coat in the room next to the kitchen."),
    "sentence-3": (LJSPEECH, "What time does the library open in the morning?"),
    "sentence-4": (JOHN, "Take these books upstairs and put them on my desk."),
    "sentence-5": (CORI, "Could you turn off the lights when you leave?"),
    "sentence-6": (LJSPEECH, "My friend is waiting outside so please open the front door and let her in."),
    "sentence-7": (JOHN, "There is some coffee on the floor near the window."),
    "sentence-8": (CORI, "We would like some bread and a pot of tea for the people in the garden."),
    "sentence-9": (
        JOHN,
        "When you have finished cleaning the office go down to the main entrance "
        "and ask the driver whether the boxes we ordered last week have arrived.",
    ),
    "command-0": (LJSPEECH, "Stop."),
    "command-1": (JOHN, "Come here."),
    "command-2": (CORI, "Follow me."),
    "command-3": (LJSPEECH, "Turn left."),
}
DIALOGUE = {
    "call": (JOHN, "Jarvis, can you take my order?"),
    "order": (JOHN, "I would like the bruschetta and a macchiato."),
    "aside": (CORI, "I think the coffee is better at home."),
    "more": (JOHN, "And I will have the tiramisu after that, please."),
    "confirm": (JOHN, "Yes, that is right."),
}
# Each scene is its talkers in turn, with their bearings, and then the noise's bearing.
SAMPLE = [([("sentence-0", 40)], 200), ([("sentence-1", 155)], 280), ([("sentence-2", 290)], 75)]
DEMO = (
    [("sentence-3", 30), ("call", 140), ("order", 140), ("aside", 265), ("more", 80), ("confirm", 80)],
    200,
)

ROOM_M, ROBOT_M, RT60_S = (6.0, 5.0, 2.8), (2.8, 2.4, 1.2), 0.3
LEAD_S, PAUSE_S, TAIL_S = 1.0, 1.8, 0.9
DEMO_TAIL_S = 1.6  # longer than a grammar's hangover
SNR_DB = 15


def speak(voice: str, text: str) -> Doubles:
    locale, speaker, quality = voice.split("-")
    path = f"en/{locale}/{speaker}/{quality}/{voice}.onnx"
    piper = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", path + end) for end in ("", ".json")))
    # Without its noise, Piper says a text in the same way each time.
    (chunk,) = piper.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0, length_scale=1.2))
    samples: Doubles = soxr.resample(chunk.audio_float_array.astype(float), chunk.sample_rate, RATE)
    sounding = np.flatnonzero(np.abs(samples) > 0.01)
    margin = RATE // 20
    return samples[max(0, sounding[0] - margin) : sounding[-1] + margin]


def in_room(samples: Doubles, azimuth_deg: float, distance_m: float, height_m: float) -> Doubles:
    """(n, 4): what ring16 hears of a source, scaled to unit power."""
    absorption, order = pyroomacoustics.inverse_sabine(RT60_S, ROOM_M)
    room = pyroomacoustics.ShoeBox(
        ROOM_M, fs=RATE, materials=pyroomacoustics.Material(absorption), max_order=order
    )
    room.add_microphone_array((np.array(load_array("ring16").positions) + ROBOT_M).T)
    offset = distance_m * np.exp(1j * np.radians(azimuth_deg))
    room.add_source([ROBOT_M[0] + offset.real, ROBOT_M[1] + offset.imag, height_m], signal=samples)
    room.simulate()
    heard: Doubles = room.mic_array.signals.T
    return heard / float(heard[: len(samples)].std())


def scene(
    speech: dict[str, Doubles], turns: list[tuple[str, int]], noise_deg: int, tail_s: float = TAIL_S
) -> Doubles:
    seconds = LEAD_S + PAUSE_S * (len(turns) - 1) + tail_s
    length = round(seconds * RATE) + sum(len(speech[name]) for name, _ in turns)
    random = np.random.default_rng(noise_deg)
    fan = lfilter([1], [1, -0.9], random.standard_normal(length + RATE))
    # The first second is left out, so that the fan is already running when the scene starts.
    mix = in_room(fan, noise_deg, 2.0, 0.8)[RATE : RATE + length] * 10 ** (-SNR_DB / 20)
    start = round(LEAD_S * RATE)
    for name, azimuth_deg in turns:
        heard = in_room(speech[name], azimuth_deg, 1.5, 1.5)[: length - start]
        mix[start : start + len(heard)] += heard
        start += len(speech[name]) + round(PAUSE_S * RATE)
    return mix


def write_flac(path: Path, samples: Doubles, bits: int) -> None:
    """Peaks at half of full scale. Only the top `bits` of 16 are used: FLAC stores no others."""
    steps = np.rint(samples / np.abs(samples).max() * 2 ** (bits - 2)).astype(np.int16)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, steps << (16 - bits), RATE, compression_level=1.0)


def write_tsv(path: Path, rows: list[tuple[object, ...]]) -> None:
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")


def main() -> None:
    speech = {name: speak(voice, text) for name, (voice, text) in (SCRIPT | DIALOGUE).items()}
    index: list[tuple[object, ...]] = [("file", "text", "voice")]
    for name, (voice, text) in SCRIPT.items():
        write_flac(FOLDER / "speech" / f"{name}.flac", speech[name], bits=13)
        index.append((f"{name}.flac", text, voice))
    write_tsv(FOLDER / "speech" / "index.tsv", index)

    labels: list[tuple[object, ...]] = [("audio", "azimuth_rel_robot_deg", "text")]
    for number, (turns, noise_deg) in enumerate(SAMPLE):
        ((name, azimuth_deg),) = turns
        audio = f"audio/test/test_{number:06}.flac"
        write_flac(FOLDER / "sample" / audio, scene(speech, turns, noise_deg), bits=11)
        labels.append((audio, azimuth_deg, SCRIPT[name][1].lower().rstrip(".?")))
    write_tsv(FOLDER / "sample" / "val.tsv", labels)
    write_tsv(FOLDER / "sample" / "test.tsv", [row[:1] for row in labels])

    write_flac(FOLDER / "demo.flac", scene(speech, *DEMO, DEMO_TAIL_S), bits=9)


if __name__ == "__main__":
    main()
