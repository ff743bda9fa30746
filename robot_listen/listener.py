"""The one causal pipeline: blocks of samples in, events out."""

import math
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from robot_listen.arrays import DEFAULT_PRESET, Array, load_array
from robot_listen.attention.conversation import Conversation
from robot_listen.attention.ignoring import IgnoredSectors
from robot_listen.calibration.observation import Observation
from robot_listen.calibration.watch import ArrayWatch
from robot_listen.control import (
    Attend,
    Control,
    Enrol,
    Expect,
    Forget,
    Ignore,
    Speaking,
    Vocabulary,
    Yaw,
    checked,
)
from robot_listen.dsp.geometry import geometry_of
from robot_listen.dsp.stft import STEP, STEP_S, Stft
from robot_listen.enhancement.streaming import SoundStreams
from robot_listen.errors import ListenError
from robot_listen.events import AnyEvent, Attended, EndReason, Final, Scope, Stamper
from robot_listen.frontend.analysis import Analyser, Analysis
from robot_listen.frontend.echo import DELAY, EchoCanceller
from robot_listen.frontend.history import History, Moment
from robot_listen.frontend.intake import Intake
from robot_listen.frontend.speaking import Mute
from robot_listen.localisation.heading import Heading
from robot_listen.recognition.jobs import Excerpt, InlineRunner, Job, Result, Runner, recognise
from robot_listen.recognition.plugin import adapt_recogniser
from robot_listen.recognition.protocol import UserRecogniser
from robot_listen.recognition.transcripts import Transcripts
from robot_listen.settings import Sectors, Settings
from robot_listen.units import RATE, Floats, signed_angle
from robot_listen.utterances import Utterances
from robot_listen.vad.talkers import Talkers
from robot_listen.warm_up import warm_up, warm_up_hints

if TYPE_CHECKING:
    from robot_listen.attention.people import People
    from robot_listen.attention.voices import Voices

SCOPE_FULL_HEIGHT = 10.0
LATE_MESSAGE_S = 0.5  # how long the robot may have talked before it says so


class Listener:
    """Holds no thread, clock, socket or file. Call it from one thread.

    It works in steps of 64 ms, so the same audio, control messages and settings give the same bearings
    and finals however the audio is cut into blocks.
    """

    def __init__(
        self,
        array: Array | str = DEFAULT_PRESET,
        recogniser: UserRecogniser | None = None,
        *,
        settings: Settings = Settings(),
        rate: int | None = None,
        runner: Runner | None = None,
        stamper: Stamper | None = None,
        people: "People | None" = None,
    ) -> None:
        """`rate`: of the blocks, if not the array's. `runner`: recognises elsewhere, in place of
        `recogniser`, which then serves `best_guess` alone. `people`: in place of the settings' folder."""
        self.array = array if isinstance(array, Array) else load_array(array)
        self.rate = self.array.rate if rate is None else rate
        self._check_sectors(settings.ignore_sectors_deg)
        self.stamper = stamper or Stamper(settings.name)
        self.partials = True
        self.scope = False
        self._recogniser = None if recogniser is None else adapt_recogniser(recogniser)
        if runner is None and self._recogniser is not None:
            runner = InlineRunner(self._recogniser)

        warm_up(self.array, settings.vad, settings.recognition)
        geometry = geometry_of(self.array)
        self._mics = len(self.array.positions)
        self._intake = Intake(self.array, self.rate)
        self._stft = Stft(self._mics)
        self._analyser = Analyser(geometry)
        self._echo = None if self.array.loopback is None else EchoCanceller(self._mics)
        self._mute = Mute(self._echo)
        self._lag_s = 0.0 if self._echo is None else DELAY / RATE
        self._talkers = Talkers(geometry, settings)
        self._history, self._heading = History(), Heading()
        self._watch = ArrayWatch(self.array, self._analyser.channels, self._history)
        self._ignored = IgnoredSectors(settings, self._heading)
        self._voices = _voices(settings, people)
        self._conversation = Conversation(settings, self._voices, self._heading, self.stamper)
        self._transcripts = Transcripts(runner, self.stamper, self._conversation)
        self._utterances = Utterances(
            geometry, settings, self._history, self._heading, self._transcripts, self._conversation
        )
        warm_up_hints(self._utterances.hints, self._conversation.expectation.grammar)
        self._sound = None
        if settings.sound:
            self._sound = SoundStreams(geometry, settings, self._history, self.stamper)

        self._orders: deque[tuple[float, Control]] = deque()  # with the audio second at which each came
        self._yaw_deg = 0.0
        self._consumed = 0  # input samples, lost ones included
        self._resumed_s, self._processed = 0.0, 0  # when the last gap ended, and 16 kHz samples since

    @property
    def seconds(self) -> float:
        """The audio taken so far, gaps included."""
        return self._consumed / self.rate

    @property
    def pending(self) -> int:
        """How many finals the runner still owes."""
        return len(self._transcripts.owed)

    @property
    def levels_db(self) -> list[float]:
        return self._analyser.channels.levels_db

    @property
    def faults(self) -> dict[int, str]:
        """The device's channels whose microphones are left out, and why."""
        return self._analyser.channels.faults(self.array.microphone_channels)

    @property
    def is_channel_order_known(self) -> bool:
        return self._utterances.is_channel_order_known

    @property
    def array_problems(self) -> list[str]:
        """How the array seems to differ from its file, each with a remedy."""
        return list(self._watch.check.problems)

    @property
    def observations(self) -> list[Observation]:
        """What the latest utterances from different sides showed, to pool in an `ArrayCheck`."""
        return list(self._watch.check.sides)

    @property
    def ignored_sectors_deg(self) -> Sectors:
        """From the robot's front as it is now."""
        return self._ignored.at(self._at)

    @property
    def ignoring(self) -> Ignore:
        """The order that those sectors follow from."""
        return self._ignored.order(self._at)

    @property
    def attended(self) -> Attended | None:
        return self._conversation.attended(self._at)

    @property
    def enrolment_problem(self) -> str | None:
        """Set if the last `Enrol` or `Forget` failed after it was accepted."""
        return self._voices.problem if self._voices else None

    @property
    def muted_s(self) -> float:
        """For how much longer a `Speaking` message keeps it from hearing."""
        return max(0.0, self._mute.until_s - self._at)

    @property
    def on_utterance(self) -> Callable[[int, Excerpt], None] | None:
        """Called at each `speech_end` with the utterance's number and its audio."""
        return self._utterances.on_end

    @on_utterance.setter
    def on_utterance(self, callback: Callable[[int, Excerpt], None] | None) -> None:
        self._utterances.on_end = callback

    def feed(self, block: ArrayLike) -> list[AnyEvent]:
        """`block`: (samples, channels), floats or signed integers, with all of the device's channels."""
        samples = np.asarray(block)
        events = [event for step in self._intake.steps(samples) for event in self._step(step)]
        self._consumed += len(samples)
        return events + self.poll()

    def skip(self, samples: int, *, is_channel_order_known: bool = True) -> list[AnyEvent]:
        """That many input samples were lost. Open utterances end, and the clock moves on.

        If the channel order is not known, `azimuth_confidence` is 0 until the next call.
        """
        if samples < 0:
            raise ListenError(f"A gap of {samples} samples is impossible. Give 0 or more.")
        events = self._interrupt("gap", samples)
        self._utterances.is_channel_order_known = is_channel_order_known
        return events

    def finish(self) -> list[AnyEvent]:
        """The stream ends, and open utterances with it."""
        return self._interrupt("stop", 0)

    def poll(self) -> list[AnyEvent]:
        """The partials and finals that the runner has finished."""
        return self._transcripts.collect(self._at, self.partials)

    def control(self, message: Control) -> None:
        """Takes effect at the sample that the audio has reached. A yaw's `time` is in audio seconds."""
        message = checked(message)
        if isinstance(message, Attend | Enrol | Forget):
            self._conversation.check(message)
        elif isinstance(message, Expect):
            self._conversation.expectation.compile(message)
        elif isinstance(message, Ignore):
            self._check_sectors(message.sectors_deg)
        elif isinstance(message, Yaw) and self.array.is_mono:
            return
        self._orders.append((self.seconds, message))
        if self.seconds <= self._at:  # no audio is held back, as in an outage, where they would pile up
            self._obey(math.inf)

    def best_guess(self) -> Final | None:
        """The best candidate that stayed under the thresholds. It was not published as text."""
        return self._utterances.best_guess(self._transcribe)

    @property
    def _at(self) -> float:
        return self._resumed_s + self._processed / RATE

    def _check_sectors(self, sectors_deg: Sectors) -> None:
        if sectors_deg and self.array.is_mono:
            raise ListenError("One microphone gives no bearing, so no sector can be ignored. Give none.")

    def _transcribe(self, job: Job) -> Result:
        return (
            Result(job, "not_transcribed") if self._recogniser is None else recognise(job, self._recogniser)
        )

    def _step(self, samples: Floats) -> list[AnyEvent]:
        start_s = self._at
        self._processed += samples.shape[1]
        if samples.shape[1] < STEP:
            samples = np.pad(samples, ((0, 0), (0, STEP - samples.shape[1])))
        self._obey(self._at)
        heard = samples[: self._mics]
        if self._echo is not None:
            heard = self._echo.process(samples)
            self._mute.watch(samples[-1], self._at)
        spectra = self._stft.process(heard)
        near_end = None if self._echo is None else self._echo.near_end(spectra)
        if start_s < self._mute.until_s:
            self._analyser.watch(spectra)
            events, probability = self._end_all("gap", own_since_s=self._at - LATE_MESSAGE_S), 0.0
        else:
            self._analyser.ignore(self._ignored.at(start_s + 0.4 * STEP_S - self._lag_s))
            analysis = self._analyser.process(spectra, near_end, self._talkers.doze_novelty)
            events, probability = self._hear(heard, analysis, start_s), analysis.probability
        if self.scope:
            events.append(self._scope(probability))
        return events + self.poll()

    def _hear(self, samples: Floats, analysis: Analysis, start_s: float) -> list[AnyEvent]:
        start_s, end_s = (max(seconds - self._lag_s, self._resumed_s) for seconds in (start_s, self._at))
        yaw_deg = self._heading.at(start_s + 0.4 * STEP_S)  # the middle of the step's frames
        self._analyser.turn(signed_angle(yaw_deg - self._yaw_deg))
        self._yaw_deg = yaw_deg
        self._talkers.attended_deg = self._conversation.preferred_deg(self._at)
        self._apply_expectation()
        self._talkers.process(self._history.next, analysis, yaw_deg)
        bearings = self._talkers.settled_bearings()
        barge_in = None if self._echo is None else self._echo.barge_in
        is_taken = barge_in is not None or analysis.has_other_speech or self._talkers.is_speaking
        heard = samples, analysis.speech, analysis.gains
        self._history.append(Moment(start_s, end_s, *heard, yaw_deg, bearings, barge_in, is_taken))
        events = self._utterances.process(self._talkers.tracks, self._at, self.partials)
        self._watch.process(events)
        if self._sound is not None:
            events = self._sound.process(events, self._utterances.open, self._at)
        return events

    def _apply_expectation(self) -> None:
        expectation = self._conversation.expectation
        if not self._utterances.open:
            expectation.expire(self._at)
        self._talkers.hangover_s = expectation.hangover_s
        self._utterances.hints = self._utterances.hints._replace(grammar=expectation.grammar)

    def _obey(self, before_s: float) -> None:
        """A resampler holds samples back by varying amounts, so messages wait for their own step."""
        while self._orders and self._orders[0][0] < before_s:
            given_s, message = self._orders.popleft()
            if isinstance(message, Yaw):
                self._heading.add(given_s if message.time is None else message.time, message.yaw_deg)
            elif isinstance(message, Speaking):
                self._mute.announce(given_s, message.seconds)
                self._transcripts.own_words.add(
                    message.text, given_s - LATE_MESSAGE_S, given_s + message.seconds
                )
                self._conversation.obey(message, given_s)
            elif isinstance(message, Ignore):
                self._ignored.obey(message, given_s)
            elif isinstance(message, Expect):
                self._conversation.expectation.apply(message, given_s)
                self._apply_expectation()
            elif isinstance(message, Vocabulary):
                self._utterances.hints = self._utterances.hints._replace(vocabulary=message.phrases)
            else:
                self._conversation.obey(message, given_s)

    def _end_all(self, reason: EndReason, own_since_s: float = math.inf) -> list[AnyEvent]:
        """Nothing that was heard carries over. What began after `own_since_s` was the robot's own voice."""
        events = []
        for track in self._talkers.clear():
            began_s = self._history[max(track.endpointer.first, self._history.oldest)].start_s
            events += self._utterances.end(
                track, reason, self._at, "speaking_began" if began_s >= own_since_s else None
            )
        self._watch.process(events)
        if self._sound is not None:
            events = self._sound.process(events, {}, self._at)
        self._history.clear()
        return events

    def _interrupt(self, reason: EndReason, lost: int) -> list[AnyEvent]:
        events = [event for step in self._intake.flush() for event in self._step(step)]
        self._obey(math.inf)  # no step may follow
        events += self._end_all(reason) + self.poll()
        self._consumed += lost
        self._resumed_s, self._processed = max(self.seconds, self._at), 0
        return events

    def _scope(self, probability: float) -> Scope:
        ring = self._analyser.recent.max(axis=0).astype(float)
        heights = np.maximum(ring - ring.mean(), 0)
        return Scope(
            **self.stamper.envelope(Scope, self._at),
            directions=(heights / (heights.max() + SCOPE_FULL_HEIGHT)).round(2).tolist(),
            levels_db=self.levels_db,
            speech_probability=round(probability, 2),
        )


def _voices(settings: Settings, people: "People | None") -> "Voices | None":
    if not (settings.voices or settings.people or people is not None):
        return None
    from robot_listen.attention.voices import Voices

    return Voices(settings, people)
