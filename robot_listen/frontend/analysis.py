"""The always-on front end: which bins of each step are near speech, and where that comes from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robot_listen.dsp.geometry import AZIMUTHS, SPACING_DEG, Geometry
from robot_listen.dsp.hermitian import whiten
from robot_listen.dsp.kernel import kernel
from robot_listen.dsp.stft import BINS, FRAMES, STEP_S
from robot_listen.frontend.channels import ChannelMonitor
from robot_listen.frontend.loud_mask import MAX_RADIUS_M, MAX_SNR_DB, LoudMask
from robot_listen.frontend.noise import NoiseModel, mean_power
from robot_listen.frontend.reference_mic import ReferenceMic
from robot_listen.frontend.speech_mask import WEIGHTS, Observed, SpeechMask
from robot_listen.localisation.association import Share
from robot_listen.localisation.gcc_phat import direction_map, gather, scan
from robot_listen.sectors import in_sectors
from robot_listen.settings import Sectors
from robot_listen.units import Floats, Spectra

RECENT_DECAY = np.float32(np.exp(-STEP_S / 1.0))
NEAR_END_SHARE = 0.4  # of a step's speech that must be clear of the robot's echo for it to count fully
BABBLE_RATE, MAX_BABBLE = STEP_S / 2.0, 0.25
SETTLED_NEWNESS = 0.3  # by then, a crowd that was there from the start has shown as babble
IGNORING_DECAY, FADED_IGNORING = float(np.exp(-STEP_S / 4.0)), 0.05
# Under this probability the mask has missed clear speech, and one microphone's account stands in for it.
DEAF_PROBABILITY, DEAF_DIRECT_SHARE = 0.5, np.float32(0.7)
STILL_DEG = 0.3  # in a step: less is the jitter of the robot's odometry
STALE_DEG = 25.0  # a turn after which little of the noise model holds
NEW_SNR = np.float32(3)  # a bin this many times above the noise holds something new
DOZE_PROBABILITY = 0.04  # of speech, under which the next step may be passed over, and well under it, two
STEADY_NOVELTY = 0.06  # a step with no more new sound than this is the same noise going on
# With this much new sound, and both the mask and Silero under these probabilities, a loud noise has begun.
SURGE_NOVELTY, SURGE_PROBABILITY, SURGE_REFERENCE_PROBABILITY = 0.3, 0.1, 0.15
SURGE_STEPS = 2  # in a row: on real arrays, both can miss the first step of a word


@dataclass(frozen=True, slots=True)
class Analysis:
    """One step. Whitened means multiplied by `whitening`, which makes the noise white."""

    geometry: Geometry
    gains: Floats  # (mics,)
    whitening: Spectra  # (mics, mics, BINS)
    spectra: Spectra  # (FRAMES, mics, BINS)
    unit: Spectra  # (FRAMES, mics, BINS) whitened, of unit length
    speech: Floats  # (FRAMES, BINS) the share that is near speech
    direct: Floats  # (FRAMES, BINS) how much each bin counts for the bearing
    probability: float  # that someone near is speaking
    directions: Floats  # a direction map of all the speech
    reference_probability: float = 0.0  # of any speech, on one microphone
    reference_snr_db: float = 0.0
    clear_since: int = 0  # for how many steps that microphone alone has heard clear speech
    near_end: float = 1.0  # 0 where the step is the robot's own echo
    newness: float = 0.0  # 1 as the noise model starts, fading over seconds
    ignoring: float = 0.0  # 1 when speech comes from an ignored sector, fading over seconds
    babble: float = 0.0  # how much far speech there was in the last seconds' pauses, 0 to 1
    voiced_steps: int = 0  # in a row, by the one microphone; 0 where that may be somebody else

    @property
    def has_other_speech(self) -> bool:
        """Lately, from a crowd or an ignored sector."""
        return self.ignoring >= FADED_IGNORING or self.babble >= MAX_BABBLE

    def share(self, parts: Floats | np.ndarray) -> Share:
        """Those `parts` (FRAMES, BINS) of the direct speech."""
        weights = self.direct * parts
        return Share(
            weights, direction_map(self.geometry.table, self.gains, self.whitening, self.unit, weights)
        )

    def whitened(self, steering: list[Spectra]) -> Spectra:
        """How waves (mics, BINS) appear among `unit`."""
        return whiten(self.whitening, np.array(steering) * self.gains[:, None])[0]


class Analyser:
    """The noise model and the speech mask feed each other: each step's mask says what may count as noise."""

    def __init__(self, geometry: Geometry, weights: Path = WEIGHTS, second_opinion: bool = True) -> None:
        self._geometry = geometry
        mics = len(geometry.positions)
        self.channels = ChannelMonitor(mics)
        self.mask = SpeechMask(mics, geometry.radius_m, weights)
        self.reference = ReferenceMic()
        self._loud_mask = LoudMask() if second_opinion and geometry.radius_m <= MAX_RADIUS_M else None
        self.noise: NoiseModel | None = None
        self.recent = np.zeros(geometry.map_shape, np.float32)  # the direction map of the last second
        self._ignored_sectors_deg: Sectors = ()
        self._ignored = np.zeros(AZIMUTHS, np.bool_)
        self._ignoring = self._babble = 0.0
        self._steps_to_doze = self._surge_steps = 0

    def ignore(self, sectors_deg: Sectors) -> None:
        if sectors_deg != self._ignored_sectors_deg:
            self._ignored_sectors_deg = sectors_deg
            self._ignored = in_sectors(np.arange(0.0, 360.0, SPACING_DEG), sectors_deg, SPACING_DEG / 2)

    def turn(self, degrees: float) -> None:
        """The array turned that far in the last step, so the noise now comes from elsewhere."""
        if self.noise is not None and abs(degrees) > STILL_DEG:
            self.noise.forget(min(1.0, abs(degrees) / STALE_DEG))
            self.mask.signature.forget(min(1.0, abs(degrees) / STALE_DEG))
            self.recent = np.roll(self.recent, -round(degrees / SPACING_DEG), axis=1)

    def watch(self, spectra: Spectra) -> None:
        """Only checks the microphones."""
        if self.channels.process(spectra):
            self.noise = None

    def process(
        self, spectra: Spectra, near_end: Floats | None = None, doze_novelty: float = -1.0
    ) -> Analysis:
        """`spectra`: (FRAMES, mics, BINS). `near_end`: (FRAMES, BINS), 0 where speech is to count as noise.
        `doze_novelty`: after a step without speech, one with no more new sound than this is passed over."""
        geometry, channels = self._geometry, self.channels
        self.watch(spectra)
        gains, mics = channels.gains.copy(), int(np.count_nonzero(channels.alive))
        if mics < len(gains):
            spectra = spectra * channels.alive[:, None]
        if channels.silent or not mics:
            return self._nothing(spectra)
        if self.noise is None:
            self.noise = NoiseModel(spectra)
            self.mask.restart()

        whitening = self.noise.whitening
        unit, posterior_snr = whiten(whitening, spectra)
        posterior_snr /= mics
        novelty, mean_novelty = _novelty(posterior_snr)
        if self._steps_to_doze and mean_novelty <= doze_novelty:
            self._steps_to_doze -= 1
            return self._nothing(spectra)
        powers = mean_power(spectra)
        self.reference.process(spectra[:, channels.alive.argmax()], powers)
        newest = geometry.rough_waves[scan(geometry.rough_table, gains, whitening, unit, novelty).argmax()]
        waves = np.array([geometry.waves[self.recent.argmax()], newest]) * gains[:, None]
        speech, direct, probability = self.mask.process(
            Observed(powers, self.noise.covariance, unit, posterior_snr, whiten(whitening, waves)[0], mics),
            self.reference,
        )
        # By the first mask alone: the second takes a crowd for speech, and would keep this from rising.
        self._babble += BABBLE_RATE * (1 - probability) ** 4 * (self.reference.probability - self._babble)
        if self._loud_mask and mics > 1:
            no_crowd = self._babble < MAX_BABBLE and self.mask.newness < SETTLED_NEWNESS
            counts = no_crowd and self.reference.snr_db < MAX_SNR_DB
            speech, direct, probability = self._loud_mask.process(
                self.mask.features, (speech, direct, probability), counts
            )
        reference, near_end_step = self.reference, 1.0
        self._ignoring = self._ignoring * IGNORING_DECAY + 1e-9
        # Neither the robot's voice nor an ignored one can be told from a person's on one microphone.
        is_alone = near_end is None and self._ignoring < FADED_IGNORING
        is_clear = is_alone and reference.hears_speech
        if is_clear and probability < DEAF_PROBABILITY:
            speech, probability = np.maximum(speech, reference.speech_share(powers)), DEAF_PROBABILITY
            direct = np.maximum(direct, DEAF_DIRECT_SHARE * speech * reference.onsets)
        self._steps_to_doze = (probability < DOZE_PROBABILITY) + (probability < DOZE_PROBABILITY / 3)
        if near_end is not None:
            near_end_step = (
                min(1.0, float(np.vdot(speech, near_end) / (speech.sum() + 1e-9)) / NEAR_END_SHARE) ** 2
            )
            speech, direct, probability = speech * near_end, direct * near_end, probability * near_end_step
        direct = direct * direct
        directions = direction_map(geometry.table, gains, whitening, unit, direct)
        if self._ignored[directions.argmax() % AZIMUTHS]:
            # Learnt as noise, the source is nulled, and someone elsewhere is heard through it.
            self._ignoring, is_clear = max(self._ignoring, probability), False
            speech, direct, directions, probability = 0 * speech, 0 * direct, 0 * directions, 0.0
        gather(self.recent, directions, RECENT_DECAY)
        self.mask.signature.learn(unit, speech)
        is_noise = probability < SURGE_PROBABILITY and reference.probability < SURGE_REFERENCE_PROBABILITY
        is_surge = is_noise and mean_novelty > SURGE_NOVELTY and self.mask.newness < SETTLED_NEWNESS
        self._surge_steps = self._surge_steps + 1 if is_surge else 0
        self.noise.update(spectra, posterior_snr, speech, self._surge_steps >= SURGE_STEPS)
        return Analysis(
            geometry,
            gains,
            whitening,
            spectra,
            unit,
            speech,
            direct,
            probability,
            directions,
            reference_probability=reference.probability * near_end_step,
            reference_snr_db=reference.snr_db,
            clear_since=reference.clear_since * is_clear,
            near_end=near_end_step,
            newness=self.mask.newness,
            ignoring=self._ignoring,
            babble=self._babble,
            voiced_steps=reference.voiced_steps * (is_alone and self._babble < MAX_BABBLE),
        )

    def _nothing(self, spectra: Spectra) -> Analysis:
        mics = spectra.shape[1]
        none = np.zeros((FRAMES, BINS), np.float32)
        whitening = np.zeros((mics, mics, BINS), np.complex64)
        directions = np.zeros_like(self.recent)
        gains = np.zeros(mics, np.float32)
        nothing = self._geometry, gains, whitening, spectra, 0 * spectra, none, none, 0.0, directions
        return Analysis(*nothing, ignoring=self._ignoring, babble=self._babble)


@kernel
def _novelty(posterior_snr: Floats) -> tuple[Floats, float]:
    """The share of each bin that is new, and its mean."""
    novelty = np.maximum(posterior_snr - NEW_SNR, np.float32(0)) / np.maximum(posterior_snr, NEW_SNR)
    return novelty, novelty.mean()
