"""Acoustic echo cancellation (AEC): removes the robot's own voice, given what it plays (the loopback)."""

from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from robot_listen.dsp import stft
from robot_listen.dsp.kernel import kernel
from robot_listen.dsp.stft import STEP, Stft, transform
from robot_listen.frontend import echo_delay
from robot_listen.frontend.echo_delay import HEARD, MAX_DELAY, MAX_JUMP, Clock, DelaySearch, delaying
from robot_listen.frontend.echo_direction import LoudspeakerDirection
from robot_listen.frontend.echo_path import BINS, FRAMES, HOP, TAPS, WINDOW, EchoPath, predict
from robot_listen.frontend.echo_residual import ResidualEcho
from robot_listen.frontend.loudspeaker import Loudspeaker, excesses
from robot_listen.frontend.noise import mean_power
from robot_listen.units import RATE, Floats, Spectra

DELAY = WINDOW - HOP  # samples by which the output lags
SPAN = TAPS * HOP + WINDOW
RINGING = RATE  # samples after which the room's reverberation is gone
LEAD = 2 * HOP  # of the filter's first tap over the direct sound, so that the echo may come sooner
ROOT_HANN = np.sqrt(np.hanning(WINDOW + 1)[:-1] / 2).astype(np.float32)
LEAST_HISS, MOST_HISS = 2e-9, 3e-6  # the power of an idle loopback: -87 to -55 dBFS
HISS_RISE = 1.02  # in a step
STEADY, STEADY_STEPS = 1.6, 18  # a ratio of powers, for longer than any echo is delayed
PLAYING = 4.0  # times the hiss
COUPLING_STEPS = 150
RESTART = 10.0  # a fall of the coupling by this factor
YOUNG_STEPS = 24  # of playback
CANCELLING = 4.0  # an echo return loss enhancement (ERLE) of 6 dB
HARMING, DIVERGED = 1.5, 1e4  # the power after cancelling over that before
VOLUME_STEP = 0.2  # a smaller change of gain is left to the taps
ANCHOR_STEPS = 12
CONFIRMING = 0.5  # the correlation of what is heard with the echo at a new delay
SURE_REPEATS = 5  # of a new delay, after which it holds though the taps do not confirm it


class EchoCanceller:
    """Delays the playback like its echo, bends it like the loudspeaker and filters it like the room."""

    def __init__(self, mics: int) -> None:
        self._heard = np.zeros((mics, HEARD), np.float32)
        self._playback = np.zeros(MAX_DELAY + SPAN + STEP, np.float32)
        # Views, made once: both buffers move in place.
        self._heard_frames = sliding_window_view(self._heard[:, -STEP - DELAY :], WINDOW, axis=1)[:, ::HOP]
        self._playback_frames = sliding_window_view(self._playback, WINDOW)
        self._short_frames = sliding_window_view(self._playback, stft.WINDOW)
        self._played = np.zeros((FRAMES + TAPS - 1, BINS), np.complex64)  # delayed; the newest frame first
        self._overlap = np.zeros((mics, DELAY), np.float32)
        self._clock, self._search = Clock(), DelaySearch()
        self._loudspeaker, self._path = Loudspeaker(), EchoPath(mics)
        self._anchor, self._anchor_age = self._path.taps.copy(), 0  # the taps as they were
        self._lead: float | None = None  # of the delayed playback over its echo, once that is found
        self._hiss, self._levels = MOST_HISS, deque[float](maxlen=STEADY_STEPS)
        self._quiet = MAX_DELAY + RINGING  # samples since the loopback carried sound
        self._totals = np.zeros(2)  # recent power heard and played
        self._coupling = 0.0  # their ratio
        self._assumed = np.inf  # what it was when the filter started
        self._learnt = 0  # steps of playback since then
        self._is_cancelling = False
        self._echo, self._stft = np.zeros((1, STEP), np.float32), Stft(1)
        self._residual, self._direction = ResidualEcho(), LoudspeakerDirection(mics)

    @property
    def playing(self) -> bool:
        """Whether an echo of the playback may be sounding."""
        return self._quiet < RINGING + (MAX_DELAY if self._lead is None else self._clock.delay)

    @property
    def is_cancelling(self) -> bool:
        """Whether the echo has been found, and was most of the last step's sound."""
        return self._is_cancelling and self._lead is not None

    @property
    def delay_s(self) -> float | None:
        """From the loopback to the microphones. None until the echo has been found."""
        return None if self._lead is None else (self._clock.delay + self._lead) / RATE

    @property
    def drift_ppm(self) -> float:
        """Positive if the echo comes ever later."""
        return 1e6 * self._clock.drift

    @property
    def barge_in(self) -> float | None:
        """The last step's evidence: 1 for a person, 0 for none, -1 for a wrong filter. None without echo."""
        return self._residual.barge_in if self.playing else None

    def process(self, step: Floats) -> Floats:
        """(mics + 1, STEP), the loopback last -> (mics, STEP), DELAY samples late"""
        self._heard[:, :-STEP], self._heard[:, -STEP:] = self._heard[:, STEP:], step[:-1]
        self._playback[:-STEP], self._playback[-STEP:] = self._playback[STEP:], step[-1]
        heard, variances = self._heard[:, -STEP - DELAY :], _variances(step)
        played = float(variances[-1])
        self._watch_loopback(played)
        self._clock.advance()
        self._is_cancelling &= self.playing
        echo = np.zeros_like(heard)
        echo[:, :DELAY] = self._overlap
        if self.playing:
            self._gauge(float(variances[:-1].sum()) / len(heard), played)
            for t, frame in enumerate(np.fft.irfft(self._estimate()) * ROOT_HANN):
                echo[:, t * HOP : t * HOP + WINDOW] += frame
        self._overlap, self._echo = echo[:, STEP:], echo[:1, :STEP]
        return heard[:, :STEP] - echo[:, :STEP]

    def near_end(self, spectra: Spectra) -> Floats | None:
        """The share of each frame and bin of the cancelled step that is surely no echo. None: all of it."""
        heard = mean_power(spectra)
        if not self.playing:
            self._residual.rest(heard)
            return None
        delay = max(0, round(self._clock.delay + (self._lead or 0)))
        stop = len(self._playback) - DELAY - delay + stft.HOP  # a frame beyond the step
        frames = self._short_frames[stop - STEP - stft.WINDOW : stop - stft.WINDOW + 1 : stft.HOP]
        played = mean_power(np.ascontiguousarray(transform(frames, stft.HANN)[:, None, 1:]))
        echo, missed = mean_power(self._stft.process(self._echo)), self._path.missed[:, 2::2].copy()
        is_found = self._lead is not None
        elsewhere = self._direction.elsewhere(spectra, heard, self._path.taps)
        return self._residual.process(
            heard, elsewhere, played, echo, missed, self._coupling, is_found, self._path.mismatch
        )

    def _watch_loopback(self, played: float) -> None:
        """A steady sound that has no echo is the loopback's own hiss or hum, however loud."""
        self._levels.append(played)
        self._hiss = max(min(played, self._hiss * HISS_RISE, MOST_HISS), LEAST_HISS)
        is_steady = len(self._levels) == STEADY_STEPS and max(self._levels) < STEADY * min(self._levels)
        if is_steady and self._lead is None:
            self._quiet = max(self._quiet + STEP, STEADY_STEPS * STEP)
        else:
            self._quiet = 0 if played > PLAYING * self._hiss else self._quiet + STEP

    def _gauge(self, heard: float, played: float) -> None:
        """The power heard over the power played bounds the echo path, whatever the two levels are."""
        if self._quiet and self._lead is not None:
            return
        self._totals += (heard, played) - self._totals / COUPLING_STEPS
        self._coupling = coupling = float(self._totals[0] / self._totals[1])
        if coupling < self._assumed / RESTART:  # so far, the filter has explained noise by a faint playback
            self._restart()
        self._learnt += not self._quiet
        # The first step of playback is gauged before its echo has arrived.
        if self._learnt < YOUNG_STEPS and coupling > 2 * self._assumed:
            self._assumed = coupling
            self._path.loosen(coupling)

    def _restart(self) -> None:
        self._path.forget()
        self._path.loosen(self._coupling)
        self._anchor[:] = 0
        self._assumed, self._learnt, self._loudspeaker = self._coupling, 0, Loudspeaker()

    def _estimate(self) -> Spectra:
        """The echo in the newest frames, (FRAMES, mics, BINS)."""
        frames = self._heard_frames.transpose(1, 0, 2)
        heard, path = np.ascontiguousarray(transform(frames, ROOT_HANN)), self._path
        self._played[FRAMES:], self._played[:FRAMES] = self._played[:-FRAMES], self._delayed(FRAMES)
        # After the playback, a person's first sound can pass for a late echo of its last.
        if self.is_cancelling or (self._lead is not None and self._quiet > self._clock.delay + STEP):
            self._search.forget()
        elif (delay := self._search.process(self._heard.mean(axis=0), self._playback)) is not None:
            self._found(delay, heard)
        if self._lead is not None:
            self._follow_jumps(heard)
            self._follow_drift(heard)
        echo = path.adapt(heard, self._played, self._coupling)
        error = heard - echo
        before, after = (float(np.vdot(part, part).real) for part in (heard, error))
        if not after <= DIVERGED * before + 1e-9:
            self._restart()
            return np.zeros_like(echo)
        if after > HARMING * before and not self._quiet:  # it takes off an echo that is not there
            self._residual.distrust()
        self._is_cancelling = before > CANCELLING * after
        if self._lead is not None and self._learnt >= YOUNG_STEPS:
            newest = self._delayed(FRAMES, excesses)
            path.taps *= self._loudspeaker.adapt(newest, path.taps[0], echo[:, 0], error[:, 0])
        return echo

    def _delayed(
        self, count: int, curve: Callable[[Floats], Floats] | None = None, later: float = 0.0
    ) -> Spectra:
        """The playback's last frames, the newest first. Whole samples shift them, and the rest turns them."""
        ages = HOP * np.arange(count)
        delays = self._clock.delay + later - self._clock.drift * ages
        whole = np.clip(delays.round(), 0, MAX_DELAY).astype(int)
        frames = self._playback_frames[-1 - ages - whole]
        return transform((curve or self._loudspeaker.distort)(frames), ROOT_HANN) * delaying(delays - whole)

    def _found(self, delay: int, heard: Spectra) -> None:
        lead = delay - self._clock.delay
        if self._lead is not None and delay >= self._lead - LEAD:  # the room is as it was: the taps stay
            if abs(lead - self._lead) > MAX_JUMP / 2 and self._confirms(lead - self._lead, heard):
                self._move(lead - self._lead)
                self._residual.distrust()
        elif 0 <= lead <= LEAD + HOP:
            self._lead = lead
        else:
            self._lead = min(delay, LEAD)
            self._move(lead - self._lead)
            self._restart()

    def _confirms(self, samples: float, heard: Spectra) -> bool:
        """Whether the echo has moved that far. A person's onset can match any onset of the playback."""
        if self._search.repeats >= SURE_REPEATS:
            return True
        echo = predict(self._delayed(len(self._played), later=samples), self._path.taps)
        return bool(np.vdot(heard, echo).real > CONFIRMING * np.linalg.norm(heard) * np.linalg.norm(echo))

    def _move(self, samples: float) -> None:
        self._clock.move(samples)
        # The playback cannot come sooner than it does, so the taps make up for that.
        while self._clock.delay < -1 and self._lead is not None and self._lead >= HOP:
            self._clock.delay, self._lead = self._clock.delay + HOP, self._lead - HOP
            self._path.hasten()
            self._anchor[:] = 0
        self._played = self._delayed(len(self._played))
        self._search.forget()

    def _follow_jumps(self, heard: Spectra) -> None:
        """Latency and volume are one number each, so one step shows them. The taps take seconds."""
        echo = predict(self._played, self._path.taps)
        samples = echo_delay.jump(heard, echo)
        if samples or (self._clock.delay < -1 and (self._lead or 0) >= HOP):
            self._move(samples)
            echo = predict(self._played, self._path.taps)
        found = echo_delay.fit(heard, echo)
        if abs(found.gain - 1) > VOLUME_STEP and found.saved > 0.5:
            self._path.taps *= np.float32(np.clip(found.gain, 0.25, 4))
            self._anchor[:] = 0

    def _follow_drift(self, heard: Spectra) -> None:
        """The taps chase a drift too, which hides it. So it is measured against a copy that stands still."""
        self._anchor_age += 1
        if self._anchor_age >= ANCHOR_STEPS or not self._anchor[0, 0].any():
            self._anchor, self._anchor_age = self._path.taps.copy(), 0
            self._clock.move(0.0)
        change = self._clock.correct(echo_delay.fit(heard, predict(self._played, self._anchor)))
        self._played *= delaying(np.array([change]))


@kernel
def _variances(channels: Floats) -> Floats:
    return np.array([channel.var() for channel in channels], np.float32)
