"""Tells of the tracks as utterances: their events, and when to recognise which audio."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import TypedDict

from robot_listen.attention.conversation import Conversation
from robot_listen.dsp.direction import same_place
from robot_listen.dsp.geometry import Geometry
from robot_listen.dsp.stft import STEP_S
from robot_listen.enhancement.excerpt import ArrayExcerpt
from robot_listen.events import AnyEvent, Bearing, EndReason, Final, SpeechEnd, SpeechStart, Stamper
from robot_listen.frontend.history import History
from robot_listen.localisation.heading import Heading
from robot_listen.localisation.tracker import Estimate
from robot_listen.recognition.jobs import Excerpt, Hints, Job, Result, SpotWindow
from robot_listen.recognition.rejection import OwnVoiceReason
from robot_listen.recognition.transcripts import Transcripts, apply_acceptance, final_of
from robot_listen.settings import Settings
from robot_listen.vad.endpointing import Phase
from robot_listen.vad.track import Track

BEARING_EVERY_S = 0.1
CONTEXT_STEPS = round(1.5 / STEP_S)
FIRST_PARTIAL_STEPS = round(0.4 / STEP_S)
PARTIAL_STEPS = round(4.0 / STEP_S)  # a partial hears no more, so it costs little and hardly delays the final
WAKE_EVERY_STEPS = round(0.4 / STEP_S)  # between partials, while a wake word may still come
SPOT_STEPS, SPOT_EVERY_STEPS, SPOT_PAUSE_STEPS = (
    28,
    6,
    2,
)  # the window, its hop, and the pause that ends a word
ECHO_STEPS = 3  # for which speech lingers after its last step
SAME_TALKER_S = 5.0
ELEVATION_CONFIDENCE = 0.5  # with a weaker azimuth, the elevation says nothing
# The evidence of a barge-in, in steps, to open an utterance during playback, and to keep it. Also as a share
# of its steps, so that one accident does not let a whole sentence of the robot's through.
BARGE_IN_TO_OPEN, BARGE_IN_TO_KEEP, BARGE_IN_SHARE = 2.5, 2.0, 0.15
CUT_SHARE = 0.25  # long speech is cut at the quietest step in this last share of it


class Location(TypedDict):
    utterance: int
    talker: int
    azimuth_deg: float
    azimuth_confidence: float
    elevation_deg: float | None
    mirror_deg: float | None
    azimuth_world_deg: float | None


@dataclass
class Utterance:
    number: int
    talker: int
    first: int  # step
    continues: bool = False  # it begins where long speech was cut, so it needs no pre-roll
    next_bearing_s: float = 0.0
    next_partial: int = 0  # step
    spotted_steps: int = 0  # from `first`, that need no further search for stop words
    draft: tuple[int, ArrayExcerpt] | None = None  # the step before which it stops, and its audio


class Utterances:
    def __init__(
        self,
        geometry: Geometry,
        settings: Settings,
        history: History,
        heading: Heading,
        transcripts: Transcripts,
        conversation: Conversation,
    ) -> None:
        self._geometry, self._settings, self._history, self._heading = geometry, settings, history, heading
        self._transcripts, self._stamper = transcripts, transcripts.stamper
        self._conversation = conversation
        self.hints = Hints(settings.language, settings.vocabulary, settings.wake_words, settings.stop_words)
        self._longest = round(settings.vad.max_length_s / STEP_S)
        self._partial_every = round(settings.recognition.partial_every_s / STEP_S)
        self.open: dict[Track, Utterance] = {}
        self.is_channel_order_known = True
        self._numbers, self._talkers = count(1), count(1)
        self._departed: dict[int, tuple[float, float]] = {}  # talker -> when they stopped, world azimuth
        self._guess: tuple[SpeechEnd, Job] | None = None
        self.on_end: Callable[[int, Excerpt], None] | None = None

    def process(self, tracks: list[Track], at: float, partials: bool) -> list[AnyEvent]:
        """What there is to say after the newest step in the history."""
        step = self._history.next - 1
        events: list[AnyEvent] = []
        for track in tracks:
            phase, utterance = track.endpointer.phase, self.open.get(track)
            if phase is Phase.OVER:
                events += self.end(track, "pause", at)
            elif phase is Phase.UNSURE or (not utterance and self._is_echo(track, BARGE_IN_TO_OPEN)):
                continue
            elif utterance is None:
                events.append(self._start(track, self._talker_at(track.estimate, at), self._first(track), at))
            elif track.endpointer.last == step and step - utterance.first >= self._longest:
                events += self._cut(track, utterance, at)
            else:
                self._spot_stop_words(track, utterance, step + 1)
                self._ask_early(track, utterance, step, partials)
                events += self._follow(track, utterance, at)
        return events

    def end(
        self, track: Track, reason: EndReason, at: float, refusal: OwnVoiceReason | None = None
    ) -> list[AnyEvent]:
        last = track.endpointer.last
        stop = min(last + 1 + track.endpointer.tail_steps, self._history.next)
        if track in self.open:
            return self._close(track, last, stop, reason, at, refusal)
        if refusal is None and not self._is_echo(track, BARGE_IN_TO_OPEN):
            unsaid = Utterance(0, 0, self._first(track))
            self._consider(track, unsaid, reason, at, lambda: self._excerpt(track, unsaid, stop))
        return []

    def best_guess(self, transcribe: Callable[[Job], Result]) -> Final | None:
        if self._guess is None:
            return None
        end, job = self._guess
        result = apply_acceptance(transcribe(replace(job, hints=self.hints)), is_guess=True)
        return final_of(end, result, Stamper(self._stamper.source), end.at)

    def _first(self, track: Track) -> int:
        return max(track.endpointer.first, track.endpointer.last - self._longest, self._history.oldest)

    def _is_echo(self, track: Track, needed: float) -> bool:
        """Whether the playback explains the track's speech."""
        first = max(self._first(track), self._history.oldest)
        evidence = [moment.barge_in for moment in self._history.between(first, track.endpointer.last + 1)]
        clear = evidence.count(None)
        total = clear + sum(filter(None, evidence))
        return clear < len(evidence) and total < max(needed, BARGE_IN_SHARE * len(evidence))

    def _talker_at(self, estimate: Estimate, at: float) -> int:
        """Someone who speaks again soon from the same place keeps their number."""
        self._departed = {
            talker: seen for talker, seen in self._departed.items() if at - seen[0] < SAME_TALKER_S
        }
        for talker, (_, azimuth_deg) in self._departed.items():
            if same_place(azimuth_deg, self._place_deg(estimate, at)):
                del self._departed[talker]
                return talker
        return next(self._talkers)

    def _place_deg(self, estimate: Estimate, at: float) -> float:
        """The world azimuth as it is published: for a line, that of the candidate nearer the front."""
        yaw_deg = self._heading.at(at)
        return self._geometry.front_and_mirror(estimate.azimuth_deg - yaw_deg)[0] + yaw_deg

    def _start(
        self, track: Track, talker: int, first: int, at: float, continues: bool = False
    ) -> SpeechStart:
        utterance = Utterance(next(self._numbers), talker, first, continues)
        utterance.next_bearing_s, utterance.next_partial = at + STEP_S / 2, first + FIRST_PARTIAL_STEPS
        self.open[track] = utterance
        location = self._location(utterance, track.estimate, track.confidence, at)
        start = SpeechStart(**self._stamper.envelope(SpeechStart, at), **location, start=self._start_s(first))
        self._conversation.notice(start)
        return start

    def _spot_stop_words(self, track: Track, utterance: Utterance, stop: int) -> None:
        """Submits the latest audio when a pause begins, and at each hop of speech that goes on."""
        spotted_stop = utterance.first + utterance.spotted_steps
        pause_stop = track.endpointer.last + SPOT_PAUSE_STEPS + 1
        # A word alone is left to the pause, which then finds the recogniser idle.
        is_hop = stop >= max(spotted_stop, utterance.first + SPOT_EVERY_STEPS) + SPOT_EVERY_STEPS
        is_due = spotted_stop < pause_stop if stop >= pause_stop else is_hop
        if not (self.hints.stop_words and is_due) or self._is_echo(track, BARGE_IN_TO_KEEP):
            return
        utterance.spotted_steps = stop - utterance.first
        earliest = max(stop - SPOT_STEPS, self._history.oldest)
        window = SpotWindow(self._start_s(earliest), self._start_s(stop - 1), stop >= pause_stop)
        hints = Hints(self.hints.language, stop_words=self.hints.stop_words)
        job = Job("partial", utterance.number, self._excerpt(track, utterance, stop, earliest), hints=hints)
        self._transcripts.ask_early(replace(job, spot_window=window))

    def _ask_early(self, track: Track, utterance: Utterance, step: int, partials: bool) -> None:
        pause, stop, evidence = step - track.endpointer.last, step + 1, track.evidence
        awaits_call = bool(self.hints.wake_words) and not self._conversation.was_called(utterance.number)
        wanted = partials or awaits_call
        if pause == track.endpointer.tail_steps:
            utterance.draft = stop, self._excerpt(track, utterance, stop)
            job = Job("draft", utterance.number, utterance.draft[1], evidence, speculative=not wanted)
        elif pause == 0 and wanted and step >= utterance.next_partial:
            earliest = stop - PARTIAL_STEPS
            excerpt = self._excerpt(track, utterance, stop, earliest)
            job = Job("partial", utterance.number, excerpt, evidence, whole=earliest <= utterance.first)
        else:
            return
        # The first often finds no word yet, so the second follows soon.
        every = min(self._partial_every, WAKE_EVERY_STEPS) if awaits_call else self._partial_every
        utterance.next_partial = step + min(every, step - utterance.first)
        if not self._is_echo(track, BARGE_IN_TO_KEEP):
            self._transcripts.ask_early(replace(job, hints=self.hints))

    def _follow(self, track: Track, utterance: Utterance, at: float) -> list[AnyEvent]:
        if at < utterance.next_bearing_s:
            return []
        utterance.next_bearing_s += BEARING_EVERY_S
        location = self._location(utterance, track.estimate, track.confidence, at)
        self._conversation.notice(bearing := Bearing(**self._stamper.envelope(Bearing, at), **location))
        return [bearing]

    def _cut(self, track: Track, utterance: Utterance, at: float) -> list[AnyEvent]:
        history = self._history
        choices = range(history.next - round(CUT_SHARE * self._longest), history.next - 1)
        cut = min(choices, key=lambda step: history[step].speech.sum() + history[step - 1].speech.sum())
        events = self._close(track, cut - 1, cut, "max_length", at, None)
        track.voiced_s = 0.0
        del self._departed[utterance.talker]
        return [*events, self._start(track, utterance.talker, cut, at, continues=True)]

    def _close(
        self, track: Track, last: int, stop: int, reason: EndReason, at: float, refusal: OwnVoiceReason | None
    ) -> list[AnyEvent]:
        utterance = self.open.pop(track)
        refusal = refusal or ("playback_echo" if self._is_echo(track, BARGE_IN_TO_KEEP) else None)
        self._departed[utterance.talker] = at, self._place_deg(track.at_last_speech[0], at)
        draft = utterance.draft
        excerpt = draft[1] if draft and draft[0] == stop else self._excerpt(track, utterance, stop)
        if refusal is None and track.log_odds_shortfall:
            self._consider(track, utterance, reason, at, lambda: excerpt)
        if self.on_end is not None:
            self.on_end(utterance.number, excerpt)
        end = self._speech_end(track, utterance, last, reason, at, self._stamper)
        job = Job("final", utterance.number, excerpt, track.evidence, hints=self.hints)
        self._conversation.notice(end)
        return [end, *self._transcripts.close(end, job, refusal)]

    def _consider(
        self,
        track: Track,
        utterance: Utterance,
        reason: EndReason,
        at: float,
        cut: Callable[[], ArrayExcerpt],
    ) -> None:
        """Keeps the best of what stayed under the thresholds."""
        if self._guess is None or track.evidence > self._guess[0].evidence:
            end = self._speech_end(track, utterance, track.endpointer.last, reason, at, Stamper(""))
            self._guess = end, Job("final", 0, cut(), track.evidence)

    def _speech_end(
        self, track: Track, utterance: Utterance, last: int, reason: EndReason, at: float, stamper: Stamper
    ) -> SpeechEnd:
        end_s = round(self._history[last].end_s, 3)
        return SpeechEnd(
            **stamper.envelope(SpeechEnd, at),
            **self._location(utterance, *track.at_last_speech, end_s),
            start=self._start_s(utterance.first),
            end=end_s,
            reason=reason,
            evidence=float(f"{track.evidence:.4g}"),
        )

    def _excerpt(self, track: Track, utterance: Utterance, stop: int, earliest: int = 0) -> ArrayExcerpt:
        history, bearing = self._history, track.at_last_speech[0].direction
        pre_roll = 0 if utterance.continues else round(self._settings.vad.pre_roll_s / STEP_S)
        first = max(utterance.first - pre_roll, history.oldest, earliest)
        if not utterance.continues:
            first -= self._lead_in_steps(first, max(history.oldest, earliest))
        context = min(CONTEXT_STEPS, first - history.oldest)
        moments = history.between(first - context, stop)
        return ArrayExcerpt(
            self._geometry, self._settings.recognition, moments, context, track.number, bearing
        )

    def _lead_in_steps(self, first: int, earliest: int) -> int:
        """Whisper errs less after a second of the background, and a faint first word may lie in it."""
        most = round(self._settings.recognition.lead_in_s / STEP_S)
        before = self._history.between(max(first - most - ECHO_STEPS, earliest), first)[::-1]
        free = next((n - ECHO_STEPS for n, moment in enumerate(before) if moment.is_taken), len(before))
        return max(0, min(free, most))

    def _start_s(self, step: int) -> float:
        return round(self._history[step].start_s, 3)

    def _location(
        self, utterance: Utterance, estimate: Estimate, confidence: float, seconds: float
    ) -> Location:
        if len(self._geometry.positions) == 1:
            return Location(
                utterance=utterance.number,
                talker=utterance.talker,
                azimuth_deg=0.0,
                azimuth_confidence=0.0,
                elevation_deg=None,
                mirror_deg=None,
                azimuth_world_deg=None,
            )
        yaw_deg, origin_deg = self._heading.at(seconds), self._heading.origin_deg
        azimuth_deg, mirror_deg = self._geometry.front_and_mirror(estimate.azimuth_deg - yaw_deg)
        confidence *= self.is_channel_order_known
        tells_elevation = mirror_deg is None and confidence >= ELEVATION_CONFIDENCE
        return Location(
            utterance=utterance.number,
            talker=utterance.talker,
            azimuth_deg=_wrapped(azimuth_deg),
            azimuth_confidence=round(confidence, 3),
            elevation_deg=round(estimate.elevation_deg, 1) if tells_elevation else None,
            mirror_deg=None if mirror_deg is None else _wrapped(mirror_deg),
            azimuth_world_deg=None if origin_deg is None else _wrapped(azimuth_deg + yaw_deg + origin_deg),
        )


def _wrapped(degrees: float) -> float:
    return round(degrees % 360, 2) % 360
