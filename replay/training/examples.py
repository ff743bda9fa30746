"""Examples for the mask: a scene as the listener's own front end hears it, with the right answers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from replay.training.scenes import STEPS, TrainingScene, frames_of
from robot_listen.dsp.geometry import Geometry
from robot_listen.dsp.hermitian import whiten
from robot_listen.dsp.stft import BINS, FRAMES
from robot_listen.frontend.analysis import Analyser
from robot_listen.frontend.detectors import Silero
from robot_listen.frontend.reference_mic import ReferenceMic
from robot_listen.frontend.speech_mask import CONTEXT, FEATURES, Observed, SpeechMask
from robot_listen.units import Floats

PRELUDE_STEPS = 60


@dataclass(frozen=True)
class Example:
    features: NDArray[np.float16]  # (STEPS, FEATURES, FRAMES, BINS)
    context: Floats  # (STEPS, CONTEXT)
    shares: NDArray[np.uint8]  # (STEPS, speech or direct, FRAMES, BINS) of the whitened power, in 255ths
    active: Floats  # (STEPS,)
    continues: bool  # the stream was running before it


class _Fallible(SpeechMask):
    """Now and then takes whatever is new for speech, or misses speech.

    Unfamiliar sounds do that to the real mask. A network that never saw it trusts its own past, and
    does not let go of the mistake.
    """

    def __init__(self, geometry: Geometry, weights: Path, rng: np.random.Generator) -> None:
        super().__init__(len(geometry.positions), geometry.radius_m, weights)
        start = rng.integers(STEPS)
        self._fooled = range(start, start + rng.integers(8, 80) * (rng.random() < 0.3))
        self._belief = np.float32(rng.uniform(0.6, 1) * (rng.random() < 0.75))
        self._step = 0
        self.features[:], self.context[:] = 0, 0

    def process(self, observed: Observed, reference: ReferenceMic) -> tuple[Floats, Floats, float]:
        speech, direct, probability = super().process(observed, reference)
        self._step += 1
        if self._step not in self._fooled:
            return speech, direct, probability
        if not self._belief:
            return 0.2 * speech, 0.2 * direct, probability
        new = self._belief * (1 - 1 / np.maximum(observed.posterior_snr, 1))
        return np.maximum(speech, new), np.maximum(direct, 0.25 * new), probability


class ExampleMaker:
    """Half of the scenes go on from the last one's states, as the network must stay sound for hours."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._states: tuple[Silero, Floats] | None = None

    def make(self, scene: TrainingScene, weights: Path) -> Example:
        """The features depend on the mask through the noise model, so they come from the latest `weights`."""
        geometry, mics = Geometry(scene.array), len(scene.speech)
        parts = np.empty((STEPS, 4, FRAMES, mics, BINS), np.complex64)  # speech, direct, and all but each
        for index, samples in enumerate((scene.speech, scene.direct, scene.noise)):
            parts[:, index] = frames_of(samples)[..., 1:].swapaxes(0, 1).reshape(STEPS, FRAMES, mics, BINS)
        mixes = parts[:, 0] + parts[:, 2]
        parts[:, 3] = mixes - parts[:, 1]

        analyser = Analyser(geometry, weights, second_opinion=False)
        analyser.mask = mask = _Fallible(geometry, weights, self._rng)
        continues = self._states is not None and self._rng.random() < 0.5
        if self._states is not None and continues:
            analyser.process(mixes[PRELUDE_STEPS])
            analyser.reference.silero, mask.state = self._states
            # Backwards, the noise leads up to the start without a jump. The speech is from later on.
            talk = parts[-PRELUDE_STEPS:, 0] * np.float32(self._rng.choice([0, 1, 3]))
            for mix in talk + parts[PRELUDE_STEPS:0:-1, 2, ::-1]:
                analyser.process(mix)
        features = np.empty((STEPS, FEATURES, FRAMES, BINS), np.float32)
        context = np.empty((STEPS, CONTEXT), np.float32)
        powers = np.empty((STEPS, 4 * FRAMES, BINS), np.float32)
        for step, (mix, part) in enumerate(zip(mixes, parts, strict=True)):
            whitening = analyser.process(mix).whitening * analyser.channels.alive[:, None]
            features[step], context[step] = mask.features, mask.context
            powers[step] = whiten(whitening, part.reshape(-1, mics, BINS))[1]
        self._states = analyser.reference.silero, mask.state
        wanted, rest = powers.reshape(STEPS, 2, 2, FRAMES, BINS).swapaxes(0, 1)
        shares = (255 * (wanted / (wanted + rest + 1e-12)) + 0.5).astype(np.uint8)
        active = np.max([np.zeros(STEPS, np.float32), *(talker.active for talker in scene.talkers)], axis=0)
        return Example(features.astype(np.float16), context, shares, active, continues)
