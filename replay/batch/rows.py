"""Chooses a clip's one answer from its events."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from msgspec.structs import replace

from robot_listen.dsp.direction import same_place
from robot_listen.events import AnyEvent, Bearing, Final, Located, SpeechStart
from robot_listen.units import signed_angle

LONGEST_PAUSE_S = 3.0  # across which a walker is followed
WEAK_EVIDENCE = 0.1  # under this, a candidate that was not published may be the better answer
WORDLESS_SHARE = 0.25  # what the evidence of an utterance counts for when no word was recognised in it
WALKING_DEG_S = 10.0
PACE_BEARINGS = 10  # the last second's
OTHER_VOICE_LOG_ODDS = -4.0

Likeness = Callable[[Sequence[Final]], float]  # the log odds that these are of one known person


@dataclass(frozen=True)
class Answer:
    azimuth_deg: float
    text: str
    guessed: bool  # nothing from that place passed the live thresholds


def choose_answer(
    events: Sequence[AnyEvent], best_guess: Callable[[], Final | None], target: Likeness | None = None
) -> Answer | None:
    """The place with the most evidence of near speech, and what was said there. None without any sign.

    With a `target`, it is the place that sounds most like them, and None if all sound like others.
    """
    finals = [event for event in events if isinstance(event, Final) and event.status != "own_voice"]
    heard = list(map(_discounted, finals))
    published = [final.evidence for final in finals if final.status != "no_speech"]
    guess = best_guess() if max(published, default=0.0) < WEAK_EVIDENCE else None
    if guess is not None and all(guess.evidence > evidence for evidence in published):
        heard = [final for final in heard if (final.start, final.end) != (guess.start, guess.end)]
        heard.append(_discounted(guess))
    if not heard:
        return None
    paths: dict[int, list[Located]] = defaultdict(list)
    for event in events:
        if isinstance(event, SpeechStart | Bearing):
            paths[event.utterance].append(event)
    heard = _walkers_joined(heard, paths)
    if target is None:
        talker = max((_with_rest(final, heard) for final in heard), key=_evidence)
    elif target(talker := _most_like(target, heard)) < OTHER_VOICE_LOG_ODDS:
        return None
    # The row's bearing is where the talker last stood, relative to where the robot faced last.
    last = talker[-1]
    standing = list(takewhile(lambda f: not _pace(f, paths[f.utterance]), reversed(talker))) or [last]
    offsets = [signed_angle(_place(final) - _place(last)) for final in standing]
    offset = float(np.average(offsets, weights=[final.evidence + 1e-9 for final in standing]))
    text = " ".join(final.text for final in talker if final.text)
    numbers = {final.utterance for final in talker}
    guessed = not any(
        final.utterance in numbers and (final.status != "no_speech" or final.evidence >= WEAK_EVIDENCE)
        for final in finals
    )
    return Answer((last.azimuth_deg + offset) % 360, text, guessed)


def _evidence(finals: list[Final]) -> float:
    return sum(final.evidence for final in finals)


def _most_like(target: Likeness, finals: list[Final]) -> list[Final]:
    """Without the utterances from that place that are somebody else's."""
    places = (
        [f for f in _with_rest(anchor, finals) if f is anchor or target([f]) > OTHER_VOICE_LOG_ODDS]
        for anchor in finals
    )
    return max(places, key=lambda parts: target(parts) + math.log(_evidence(parts) + 1e-3))


def _discounted(final: Final) -> Final:
    """A recogniser can give no text for real speech, so such an utterance still tells a bearing."""
    return replace(final, evidence=WORDLESS_SHARE * final.evidence) if final.status == "no_speech" else final


def _walkers_joined(finals: list[Final], paths: dict[int, list[Located]]) -> list[Final]:
    """A walker who pauses is a new `talker` to the listener. Speech that starts on their way is theirs."""
    earlier: dict[int, int] = {}  # a talker's number before the pause
    for before in finals:
        if not (pace := _pace(before, paths[before.utterance])):
            continue
        for after in finals:
            if 0 <= after.start - before.end <= LONGEST_PAUSE_S and paths[after.utterance]:
                first = paths[after.utterance][0]
                half_way = pace * (first.at - before.end) / 2
                if same_place(_place(first), _place(before) + half_way, abs(half_way)):
                    earlier[after.talker] = earlier.get(before.talker, before.talker)
    return [replace(final, talker=earlier.get(final.talker, final.talker)) for final in finals]


def _pace(final: Final, path: list[Located]) -> float:
    """Degrees a second as the utterance ended; 0 unless it is a walk. The median passes over jumps."""
    recent = [event for event in path if event.at <= final.end][-PACE_BEARINGS:]
    if len(recent) < PACE_BEARINGS:
        return 0.0
    steps = signed_angle(np.diff([_place(event) for event in recent]))
    pace = float(np.median(steps) / np.median(np.diff([event.at for event in recent])))
    return pace if abs(pace) >= WALKING_DEG_S else 0.0


def _with_rest(anchor: Final, finals: list[Final]) -> list[Final]:
    """`anchor` and the other utterances of its talker, in order."""
    near = [f for f in finals if f.talker == anchor.talker or same_place(_place(f), _place(anchor))]
    return sorted(near, key=lambda final: final.start)


def _place(event: Located) -> float:
    return event.azimuth_deg if event.azimuth_world_deg is None else event.azimuth_world_deg
