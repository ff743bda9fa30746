"""Whether `transcribe` scales: python -m benchmarks.transcription CLIP [OPTION...]

The clip is repeated to 10 and to 100 minutes. A stub recogniser isolates the costs that could grow.
"""

import sys
import tempfile
from pathlib import Path

import soundfile

from benchmarks.bench import PRODUCT, cost_of, show
from robot_listen.events import TimedWord
from robot_listen.recognition.protocol import Transcript


class StubRecogniser:
    def transcribe(self, samples):
        """Three words a second."""
        words = tuple(TimedWord("word", n / 3, (n + 1) / 3, 1.0) for n in range(3 * len(samples) // 16000))
        return Transcript(" ".join(word.word for word in words), 1.0, words=words)


def measure_scaling(clip, options):
    samples, rate = soundfile.read(clip, dtype="int16", always_2d=True)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        path, out = Path(scratch, "long.wav"), Path(scratch, "long.vtt")
        command = [*PRODUCT, "transcribe", path, "--asr", "benchmarks.transcription:StubRecogniser"]
        for minutes in (0.5, 10, 100):  # the first run fills the kernel cache
            sample_count = round(60 * minutes * rate)
            with soundfile.SoundFile(path, "w", rate, samples.shape[1]) as file:
                for first in range(0, sample_count, len(samples)):
                    file.write(samples[: sample_count - first])
            cost = cost_of([*command, "--out", out, *options])
            rows.append([minutes, cost.cpu_s, cost.peak_mb, out.read_text().count("-->")])
    show("transcribe", ["Minutes", "CPU s", "Peak MB", "Cues"], rows[1:])


if __name__ == "__main__":
    measure_scaling(sys.argv[1], sys.argv[2:])
