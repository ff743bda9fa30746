"""Gives each utterance the number of its voice, from how it sounds and where it came from, and a name."""

import logging
import math
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from robot_listen.attention.people import People, check_same_voice
from robot_listen.attention.voiceprint import Voiceprint, shipped_encoder
from robot_listen.control import Attend, Enrol, Forget
from robot_listen.dsp.direction import same_place
from robot_listen.errors import ListenError
from robot_listen.events import Final
from robot_listen.plain import plain
from robot_listen.recognition.jobs import Excerpt
from robot_listen.settings import Settings
from robot_listen.units import Doubles

MAX_VOICES, MAX_TURNS = 32, 16  # remembered, the latter of each voice
# These were set on simulated meetings of speakers who are not in the encoder's training or in the results.
SURE, SURE_NAME = 0.7, 0.8  # the posterior probabilities under which the answer is null
LIKELY_NEW = 0.5
NEW_ODDS = 1.0  # of a newcomer, against one known voice that might be anywhere
STRANGER_ODDS = 1.0  # against all the enrolled together
MIN_WEIGHT = 0.5  # of a print that may found a voice
MERGE_LOG_ODDS = 5.0
STAYS, STAY_S = 0.7, 60.0  # the chance that somebody is where they last spoke, and its decay
PLACES = 10  # round the robot, that bearings tell apart

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Voice:
    voiceprint: Voiceprint
    turns: list[Voiceprint]
    last: Final | None = None  # None once somebody else has spoken from there
    numbers: list[int] = field(default_factory=list)  # its own, then those that proved to be the same voice
    person: str | None = None
    is_introduced: bool = False  # `person` is from an `enrol`, and not from its sound


class Voices:
    def __init__(self, settings: Settings, people: People | None = None) -> None:
        """`people`: in place of the settings' folder."""
        self._encoder = shipped_encoder()
        self._people = People(settings.people or None) if people is None else people
        if people is None and settings.people and not self._people.prints:
            log.warning(plain(f"Nobody is enrolled in {settings.people} yet."))
        self._voices: list[_Voice] = []  # the one that spoke last comes last
        self._numbers = count(1)
        self._promised: dict[str, _Voice] = {}  # by name: the `Enrol`s that are checked, and not yet obeyed
        self._pending_forgets: set[str] = set()  # likewise
        self.problem: str | None = None  # why the last accepted `Enrol` or `Forget` failed

    def identify(self, final: Final, excerpt: Excerpt) -> tuple[int | None, str | None]:
        """The voice and the person, each None when unsure. Call it for the finals in their order."""
        heard = self._encoder.print_of(excerpt.clean())
        return (None, None) if heard is None else self.recognise(final, heard)

    def recognise(self, final: Final, heard: Voiceprint) -> tuple[int | None, str | None]:
        self._drop_forgotten()
        sounds = self._encoder.log_odds(heard, [voice.voiceprint for voice in self._voices])
        places = np.log([_place_odds(voice.last, final) for voice in self._voices])
        *known, new = _posteriors(np.append(sounds + places, math.log(NEW_ODDS)))
        if max(known, default=0) >= SURE:
            voice = self._voices.pop(int(np.argmax(known)))
            self._add(voice, [heard])
            self._absorb_double(voice)
        elif heard.weight >= MIN_WEIGHT:
            voice = _Voice(heard, [heard])
        else:
            return None, self.find_person(heard)
        if not voice.numbers and (len(voice.turns) > 1 or new >= LIKELY_NEW):
            voice.numbers.append(next(self._numbers))
        for other in self._voices:
            if other.last and _is_there(other.last, final):
                other.last = None
        self._voices, voice.last = [*self._voices, voice][-MAX_VOICES:], final
        if not voice.is_introduced:
            voice.person = self.find_person(voice.voiceprint)
        return next(iter(voice.numbers), None), voice.person

    def current(self, number: int | None) -> int | None:
        """The number that a voice goes by now, since two can prove to be one."""
        return next((voice.numbers[0] for voice in self._voices if number in voice.numbers), number)

    def is_enrolled(self, person: str) -> bool:
        return self._people.is_enrolled(person)

    def check(self, message: Attend | Enrol | Forget) -> None:
        """Raises `ListenError` if `message` cannot be obeyed."""
        self._drop_forgotten()
        if not isinstance(message, Forget) and message.voice is not None:
            self._numbered(message.voice)
        if isinstance(message, Enrol):
            self._people.check(message.person)
            voice, prints = self._numbered(message.voice), self._people.prints.get(message.person, ())
            prints = () if message.person in self._pending_forgets else prints
            if pending := self._promised.get(message.person):
                prints += (pending.voiceprint,)
            if voice.person != message.person and voice is not pending:
                check_same_voice(message.person, prints, voice.voiceprint)
            self._promised[message.person] = voice
        elif message.person is not None and message.person not in {*self._people.prints, *self._promised}:
            raise ListenError(f"Nobody is enrolled as {message.person!r}. Spell it as it was enrolled.")
        elif isinstance(message, Forget):
            self._people.check_directory()
            self._promised.pop(message.person, None)
            self._pending_forgets.add(message.person)

    def obey(self, message: Enrol | Forget) -> bool:
        """Whether it could. What has gone wrong since `check` is logged and set as `problem`."""
        try:
            if isinstance(message, Enrol):
                self._promised.pop(message.person, None)
                voice = self._numbered(message.voice)
                self._people.enrol(message.person, voice.voiceprint, force=voice.person == message.person)
                voice.person, voice.is_introduced = message.person, True
            else:
                self._pending_forgets.discard(message.person)
                self._people.forget(message.person)
                self._drop_forgotten()
        except ListenError as error:
            log.error(plain(f"`{type(message).__name__.lower()}` failed. {error}"))
            # Without the cause, which may name the person: health is logged and recorded.
            self.problem = (
                f"An accepted `{type(message).__name__.lower()}` failed. See the log, and resend it."
            )
            return False
        self.problem = None
        return True

    def _drop_forgotten(self) -> None:
        people = self._people.prints
        self._voices = [voice for voice in self._voices if voice.person is None or voice.person in people]

    def _add(self, voice: _Voice, turns: list[Voiceprint]) -> None:
        """Past the limit, the weakest of the older half goes: short words must not crowd sentences out."""
        voice.turns += turns
        while len(voice.turns) > MAX_TURNS:
            del voice.turns[int(np.argmin([turn.weight for turn in voice.turns[: MAX_TURNS // 2]]))]
        voice.voiceprint = self._encoder.consensus(voice.turns)

    def _absorb_double(self, voice: _Voice) -> None:
        """With more speech, two voices can prove to be one. The number that was heard more stays."""
        others = [other for other in self._voices if not (other.is_introduced and voice.is_introduced)]
        log_odds = self._encoder.log_odds(voice.voiceprint, [other.voiceprint for other in others])
        if log_odds.max(initial=0) < MERGE_LOG_ODDS:
            return
        self._voices.remove(double := others[int(log_odds.argmax())])
        first, second = (double, voice) if len(double.turns) >= len(voice.turns) - 1 else (voice, double)
        voice.numbers = [*first.numbers, *second.numbers][:MAX_TURNS]
        if double.is_introduced:
            voice.person, voice.is_introduced = double.person, True
        self._add(voice, double.turns)

    def _numbered(self, number: int) -> _Voice:
        for voice in self._voices:
            if number in voice.numbers:
                return voice
        raise ListenError(f"Voice {number} is not known, or no longer. Take `voice` from a recent final.")

    def find_person(self, heard: Voiceprint) -> str | None:
        if not (people := self._people.log_odds(heard)):
            return None
        *known, _ = _posteriors(np.array([*people.values(), math.log(STRANGER_ODDS * len(people))]))
        return list(people)[int(np.argmax(known))] if max(known) >= SURE_NAME else None


def _place_odds(last: Final | None, final: Final) -> float:
    """How much likelier that place is for whoever said `last` than for somebody who might be anywhere."""
    if last is None or not final.azimuth_confidence:  # 0 is no bearing at all, as from one microphone
        return 1.0
    stayed = STAYS * math.exp(-max(final.start - last.end, 0) / STAY_S)
    return 1 - stayed + stayed * PLACES * _is_there(last, final)


def _is_there(last: Final, final: Final) -> bool:
    if last.talker == final.talker:
        return True
    if last.azimuth_world_deg is None or final.azimuth_world_deg is None:
        return same_place(last.azimuth_deg, final.azimuth_deg)
    return same_place(last.azimuth_world_deg, final.azimuth_world_deg)


def _posteriors(log_odds: Doubles) -> Doubles:
    odds = np.exp(log_odds - log_odds.max())
    return np.asarray(odds / odds.sum())
