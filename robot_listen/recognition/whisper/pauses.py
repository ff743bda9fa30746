"""Where a cleaned utterance sounds, and where it is best cut."""

import numpy as np

from robot_listen.units import RATE, Floats

FRAMES_PER_S = 50
SOUNDING_DB, SILENCE_DB = -20.0, -30.0  # against the loud frames
PAUSE_FRAMES = 7  # longer than the closure of a stop consonant
ENERGY_QUANTILES = 0.05, 0.995  # of a word's start and end
OFF_CENTRE_DB = 3.0  # what a cut at the edge of its span must gain over one in the middle


class Envelope:
    def __init__(self, samples: Floats) -> None:
        self._power = _frame_powers(samples)
        self._loud = float(np.quantile(self._power, 0.9)) + 1e-12

    def sounding_s(self, start_s: float, end_s: float) -> float:
        power = self._power[round(start_s * FRAMES_PER_S) : round(end_s * FRAMES_PER_S)]
        return np.count_nonzero(power > self._loud * 10 ** (SOUNDING_DB / 10)) / FRAMES_PER_S

    def trim_span(self, start_s: float, end_s: float) -> tuple[float, float]:
        """The part of the span that has nearly all of its energy."""
        first_frame = round(start_s * FRAMES_PER_S)
        energy = np.cumsum(self._power[first_frame : round(end_s * FRAMES_PER_S)])
        if not energy.any():
            return start_s, end_s
        start, last = first_frame + np.searchsorted(energy, energy[-1] * np.array(ENERGY_QUANTILES))
        return float(start / FRAMES_PER_S), float((last + 1) / FRAMES_PER_S)

    def is_silence(self, part: Floats) -> bool:
        """Whisper finds words in any silence, so such a part of the utterance is not worth asking about."""
        return bool(_frame_powers(part).max() < self._loud * 10 ** (SILENCE_DB / 10))

    def quietest(self, start_s: float, end_s: float) -> tuple[float, float]:
        """The middle of the deepest pause in that span in seconds, and its dB against the loud frames."""
        levels_db = 10 * np.log10(self._power / self._loud + 1e-4)
        first = round(start_s * FRAMES_PER_S)
        window = np.full(PAUSE_FRAMES, 1 / PAUSE_FRAMES)
        span_db = np.convolve(levels_db, window, "same")[first : round(end_s * FRAMES_PER_S) + 1]
        best = int(np.argmin(span_db + OFF_CENTRE_DB * np.linspace(-1, 1, len(span_db)) ** 2))
        return (first + best + 0.5) / FRAMES_PER_S, float(span_db[best])


def _frame_powers(samples: Floats) -> Floats:
    frame = RATE // FRAMES_PER_S
    frames = np.pad(samples, (0, -len(samples) % frame)).reshape(-1, frame)
    return np.asarray(np.square(frames).mean(axis=1), np.float32)
