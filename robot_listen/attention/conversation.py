"""Marks each final with who said it and whether to the robot, and tells when the robot is called.

Finals arrive when the recogniser is done. So that this delay changes nothing, a message takes effect by the
audio clock: for the utterances that end after it.
"""

import math
from collections import deque
from typing import TYPE_CHECKING

from msgspec.structs import replace

from robot_listen.attention.expectation import Expectation
from robot_listen.attention.focus import Focus
from robot_listen.attention.stop_words import StopWords
from robot_listen.attention.wake import called
from robot_listen.control import Attend, Enrol, Forget, Speaking
from robot_listen.errors import ListenError
from robot_listen.events import (
    AnyEvent,
    Attended,
    Final,
    Located,
    SpeechEnd,
    Stamper,
    Wake,
    copy_location,
)
from robot_listen.localisation.heading import Heading
from robot_listen.recognition.jobs import Excerpt, SpotWindow
from robot_listen.settings import Settings

if TYPE_CHECKING:
    from robot_listen.attention.voices import Voices

Message = Attend | Enrol | Forget | Speaking

REMEMBERED_FINALS = 50  # in which to find where a voice or a person last stood


class Conversation:
    """A `Reader`."""

    def __init__(
        self, settings: Settings, voices: "Voices | None", heading: Heading, stamper: Stamper
    ) -> None:
        self._settings, self._voices, self._heading, self._stamper = settings, voices, heading, stamper
        self._focus: Focus | None = None
        self.expectation = Expectation(settings)
        self._stop_words = StopWords(settings.stop_words, stamper)
        self._marks_addressed = bool(settings.wake_words)
        self._latest: dict[int, Located] = {}  # of each utterance that has no final yet
        self._woken: set[int] = set()  # those of them that have had their `wake`
        self._queue: deque[int | tuple[float, float, Message]] = deque()  # ended utterances, and messages
        self._past: deque[tuple[Final, float]] = deque(maxlen=REMEMBERED_FINALS)  # with their places
        self._ordered_deg: tuple[float, float] | None = None  # the place that `attend` gave, and until when
        self._speaks_until_s = 0.0  # the robot

    def check(self, message: Attend | Enrol | Forget) -> None:
        """Raises `ListenError` for a voice or a person that is not known."""
        if isinstance(message, Attend) and message.voice is None and message.person is None:
            return
        if self._voices is None:
            raise ListenError("Voices are not told apart. Start the listener with --voices or --people.")
        self._voices.check(message)

    def obey(self, message: Message, given_s: float) -> None:
        yaw_deg = self._heading.at(given_s)
        if isinstance(message, Attend):
            self._ordered_deg = _place_and_end(self._ordered(message, given_s, yaw_deg))
        self._queue.append((given_s, yaw_deg, message))
        self._catch_up()

    def preferred_deg(self, at: float) -> float | None:
        """Where the person of the last `attend` stood, in the room."""
        return self._ordered_deg[0] if self._ordered_deg and at <= self._ordered_deg[1] else None

    def attended(self, at: float) -> Attended | None:
        self._drop_forgotten_focus()
        focus = self._focus
        if focus is None or at > focus.until_s:
            return None
        place_deg = focus.place_deg
        azimuth_deg = None if place_deg is None else round(place_deg - self._heading.at(at), 1) % 360
        return Attended(focus.voice, focus.person, azimuth_deg)

    def was_called(self, utterance: int) -> bool:
        return utterance in self._woken

    def notice(self, event: Located) -> None:
        """Each `speech_start`, `bearing` and `speech_end`, as it is made."""
        self._latest[event.utterance] = event
        self._stop_words.update_location(event)
        if isinstance(event, SpeechEnd):
            self.expectation.suspend(event.utterance)
            self._queue.append(event.utterance)

    def overhear(self, utterance: int, text: str, at: float) -> list[AnyEvent]:
        if utterance in self._woken or (word := called(text, self._settings.wake_words)) is None:
            return []
        self._woken.add(utterance)
        location = copy_location(self._latest[utterance])
        return [Wake(**self._stamper.envelope(Wake, at), **location, word=word)]

    def spot(self, utterance: int, text: str, at: float, window: SpotWindow) -> list[AnyEvent]:
        return self._stop_words.detect(utterance, text, at, window)

    def conclude(self, final: Final, excerpt: Excerpt) -> list[AnyEvent]:
        self._drop_forgotten_focus()
        events = self._stop_words.detect(final.utterance, final.text, final.at)
        events += self.overhear(final.utterance, final.text, final.at)
        if final.status not in ("no_speech", "own_voice"):
            if self._voices is not None and final.status in ("ok", "not_transcribed"):
                final.voice, final.person = self._voices.identify(final, excerpt)
                if self._focus:
                    self._focus.voice = self._voices.current(self._focus.voice)
            final.addressed = self._is_addressed(final, place_deg := self._place_deg(final))
            self._past.append((final, place_deg))
        if self._marks_addressed:
            final.addressed = bool(final.addressed)
        else:
            final.addressed = None
        self.expectation.resolve(final)
        del self._latest[final.utterance]
        self._woken.discard(final.utterance)
        self._queue.popleft()
        self._catch_up()
        return [*events, final]

    def _is_addressed(self, final: Final, place_deg: float) -> bool:
        focus = self._focus if self._focus and final.start <= self._focus.until_s else None
        is_call = called(final.text, self._settings.wake_words) is not None
        if focus is None or not focus.is_of(final, place_deg):
            # The robot's own choice stands: it hears the call, and can attend to the caller if it likes.
            if not is_call or (focus and not focus.is_caller):
                return is_call
            focus = self._focus = Focus(final.end, is_caller=True)
        focus.follow(final, place_deg)
        if focus.is_caller:
            quiet_s = max(final.end, self._speaks_until_s)
            focus.until_s = max(focus.until_s, quiet_s + self._settings.attention_s)
        return True

    def _catch_up(self) -> None:
        """Obeys the messages for which no earlier utterance still waits."""
        while self._queue and isinstance(self._queue[0], tuple):
            given_s, yaw_deg, message = self._queue[0]
            self._queue.popleft()
            focus = self._focus
            if isinstance(message, Attend):
                self._focus, self._marks_addressed = self._ordered(message, given_s, yaw_deg), True
                self._prefer_focus()
            elif isinstance(message, Speaking):
                self._speaks_until_s = given_s + message.seconds  # a caller waits for it to finish
                if focus and focus.is_caller and given_s <= focus.until_s:
                    focus.until_s = self._speaks_until_s + self._settings.attention_s
            elif self._voices is not None and self._voices.obey(message):
                if isinstance(message, Enrol):
                    self._name(self._voices, message)
                else:
                    self._forget(message.person)

    def _prefer_focus(self) -> None:
        """Unless a later `attend` has chosen another place."""
        if not any(isinstance(entry, tuple) and isinstance(entry[2], Attend) for entry in self._queue):
            self._ordered_deg = _place_and_end(self._focus)

    def _name(self, voices: "Voices", message: Enrol) -> None:
        """What the voice said before it had this name was theirs too."""
        voice = voices.current(message.voice)
        for number, (final, place_deg) in enumerate(list(self._past)):
            if voices.current(final.voice) == voice:
                self._past[number] = replace(final, person=message.person), place_deg
        if self._focus and self._focus.voice == voice:
            self._focus.person = message.person

    def _drop_forgotten_focus(self) -> None:
        """Another process can forget a person, with no message."""
        person = self._focus.person if self._focus else None
        if person and self._voices and not self._voices.is_enrolled(person):
            self._forget(person)

    def _forget(self, person: str) -> None:
        self._past = deque((past for past in self._past if past[0].person != person), REMEMBERED_FINALS)
        if self._focus and self._focus.person == person:
            self._focus = None
            self._prefer_focus()

    def _ordered(self, message: Attend, given_s: float, yaw_deg: float) -> Focus | None:
        until_s = math.inf if message.seconds is None else given_s + message.seconds
        if message.azimuth_deg is not None:
            return Focus(until_s, place_deg=message.azimuth_deg + yaw_deg)
        if self._voices is None or (message.voice is None and message.person is None):
            return None
        current = self._voices.current
        focus, voice = Focus(until_s, message.voice, message.person), current(message.voice)
        for final, place_deg in self._past:
            if current(final.voice) == voice if voice else final.person == message.person:
                focus.follow(final, place_deg)
        focus.voice = current(focus.voice)
        return focus

    def _place_deg(self, event: Located) -> float:
        """In the room, counted from where the robot faced at first."""
        if event.azimuth_world_deg is None:
            return event.azimuth_deg
        return event.azimuth_world_deg - (self._heading.origin_deg or 0.0)


def _place_and_end(focus: Focus | None) -> tuple[float, float] | None:
    return None if focus is None or focus.place_deg is None else (focus.place_deg, focus.until_s)
