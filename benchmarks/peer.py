"""The usual stack: Silero on one microphone, pyroomacoustics' NormMUSIC, and faster-whisper as shipped.

    python -m benchmarks.peer CLIPS.json ARRAY.toml MODEL_FOLDER|none OUT.tsv|tcp://ADDRESS [SMART_TURN.onnx]

CLIPS.json maps each clip's name to its files. With an address it hears the clips as streams and publishes
finals, after a fixed wait or when Pipecat's Smart Turn says so. It imports nothing of the product, whose
start-up would count against it.
"""

import json
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import soundfile
import soxr
from faster_whisper import WhisperModel
from faster_whisper.feature_extractor import FeatureExtractor
from faster_whisper.vad import VadOptions, get_speech_timestamps, get_vad_model

RATE = 16_000
FRAME = 512
WAIT_S, PAD_S = 0.5, 0.2
# Pipecat 1.19's defaults: the pause at which Smart Turn is asked, the one that ends a turn whatever it said,
# and how much it hears before the speech and in all.
ASK_S, GIVE_UP_S, BEFORE_S, HEARD_S = 0.2, 3.0, 0.5, 8


class UsualStack:
    def __init__(self, array_file, model_folder):
        array = tomllib.loads(Path(array_file).read_text())
        self._positions = np.array(array["positions"]).T[:2]
        self._channels = array.get("channels", list(range(len(array["positions"]))))
        self._whisper = model_folder != "none" and WhisperModel(
            model_folder, compute_type="int8", cpu_threads=1
        )

    def read(self, files):
        parts = [soundfile.read(file, dtype="float32", always_2d=True) for file in files]
        samples, rate = np.hstack([part[0] for part in parts])[:, self._channels], parts[0][1]
        return samples if rate == RATE else soxr.resample(samples, rate, RATE)

    def understand(self, speech):
        """The bearing and the text of (samples, mics)."""
        finder = pra.doa.NormMUSIC(self._positions, RATE, FRAME, num_src=1, n_grid=360)
        frames = pra.transform.stft.analysis(speech, FRAME, FRAME // 2, win=pra.hann(FRAME))
        finder.locate_sources(frames.T, freq_range=[300, 7000])
        azimuth_deg = float(np.degrees(finder.azimuth_recon[0]) % 360)
        if not self._whisper:
            return azimuth_deg, ""
        mono = 0.5 * speech[:, 0] / max(np.abs(speech[:, 0]).max(), 1e-9)
        greedy = {"beam_size": 1, "temperature": 0, "without_timestamps": True, "max_new_tokens": 100}
        segments = self._whisper.transcribe(mono, language="en", **greedy)[0]
        return azimuth_deg, " ".join("".join(segment.text for segment in segments).split())


def spans_of_speech(samples, threshold=0.5):
    options = VadOptions(
        threshold=threshold, min_silence_duration_ms=1000 * WAIT_S, speech_pad_ms=1000 * PAD_S
    )
    return [
        slice(span["start"], span["end"]) for span in get_speech_timestamps(samples[:, 0].copy(), options)
    ]


def write_rows(stack, clips, out):
    lines = ["audio\tazimuth_rel_robot_deg\ttext"]
    for name, files in clips.items():
        samples = stack.read(files)
        spans = spans_of_speech(samples) or spans_of_speech(samples, 0.2) or [slice(None)]
        azimuth_deg, text = stack.understand(np.concatenate([samples[span] for span in spans]))
        lines.append(f"{name}\t{azimuth_deg:.2f}\t{text}")
    Path(out).write_text("\n".join(lines) + "\n", encoding="utf-8")


class SmartTurn:
    def __init__(self, weights):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.inter_op_num_threads = options.intra_op_num_threads = 1
        self._model, self._log_mel = onnxruntime.InferenceSession(weights, options), FeatureExtractor()
        self.is_complete(np.zeros(RATE, np.float32))

    def is_complete(self, speech):
        speech = np.pad(speech, (HEARD_S * RATE, 0))[-HEARD_S * RATE :]
        features = self._log_mel((speech - speech.mean()) / np.sqrt(speech.var() + 1e-7), padding=0)
        return self._model.run(None, {"input_features": features[None]})[0].item() > 0.5


class Clock:
    """A stream's time. Work takes as long as it does, and waiting for audio is skipped."""

    def __init__(self):
        self.origin = time.time()

    def wait_until(self, seconds):
        self.origin = min(self.origin, time.time() - seconds)


def turns(mono, clock, smart_turn):
    """Silero's usual streaming rule: on above 0.5, off under 0.35. Gives each turn's start and end in
    seconds as soon as it can be recognised, and the second before which it cannot be published."""
    model, state = get_vad_model().session, dict.fromkeys("hc", np.zeros((1, 1, 128), np.float32))
    start = silence = None
    asked = False
    for first in range(64, len(mono) - FRAME, FRAME):
        now = (first + FRAME) / RATE
        clock.wait_until(now)
        probability, state["h"], state["c"] = model.run(
            None, {"input": mono[None, first - 64 : first + FRAME], **state}
        )
        if probability[0] >= 0.5:
            start, silence, asked = start or first / RATE, None, False
        elif start and probability[0] < 0.35:
            silence = silence or first / RATE
            is_over = now - silence >= (GIVE_UP_S if smart_turn else WAIT_S)
            if smart_turn and not asked and now - silence >= ASK_S:
                heard = mono[round(max(start - BEFORE_S, 0) * RATE) : first + FRAME]
                asked, is_over = True, smart_turn.is_complete(heard)
            elif smart_turn and is_over:
                clock.origin += GIVE_UP_S - ASK_S  # Pipecat recognises while it waits
            if is_over:
                yield start, silence, now
                start = silence = None
    if smart_turn and silence:  # the clip is shorter than its wait
        clock.origin = time.time() - silence - ASK_S
        yield start, silence, silence + GIVE_UP_S


def publish(stack, clips, address, smart_turn_weights=None):
    import zmq

    smart_turn = smart_turn_weights and SmartTurn(smart_turn_weights)
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.bind(address)
        socket.recv()  # the subscription
        stack.understand(np.random.default_rng(0).standard_normal((RATE, len(stack._channels)), np.float32))
        for name, files in clips.items():
            samples, clock = stack.read(files), Clock()
            for start, end, decided in turns(samples[:, 0].copy(), clock, smart_turn):
                speech = samples[round(max(start - PAD_S, 0) * RATE) : round((end + PAD_S) * RATE)]
                azimuth_deg, text = stack.understand(speech)
                clock.wait_until(decided)
                final = {
                    "type": "final",
                    "audio": name,
                    "start": start,
                    "end": end,
                    "time": clock.origin + end,
                }
                socket.send_string(f"final {json.dumps(final | {'azimuth_deg': azimuth_deg, 'text': text})}")


if __name__ == "__main__":
    clips_file, array_file, model_folder, target, *smart_turn_weights = sys.argv[1:]
    run = publish if "://" in target else write_rows
    run(
        UsualStack(array_file, model_folder),
        json.loads(Path(clips_file).read_text()),
        target,
        *smart_turn_weights,
    )
