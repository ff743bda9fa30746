"""Labels a clip's finals by speaker, from their bearings, voices and enrolled names."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count
from typing import TypeVar

import numpy as np

from robot_listen.dsp.direction import SAME_PLACE_DEG
from robot_listen.events import Final
from robot_listen.units import signed_angle

MIN_VOICE_S = 5.0  # of a voice's speech in a direction cluster, before it links that cluster to another

K = TypeVar("K", bound=Hashable)


def label_speakers(finals: Sequence[Final], *, by_voice: bool) -> list[str | None]:
    """For each final, an enrolled name, "Speaker N" in order of appearance, or None if it is unknown.

    A speaker is a direction cluster, or several that one voice dominates. With `by_voice` it is a voice.
    """
    clusters = _cluster_directions(finals)
    cluster_voices = {
        cluster: _find_majority(members, lambda final: final.voice, 0 if by_voice else MIN_VOICE_S)
        for cluster, members in _group_finals(finals, clusters).items()
    }
    keys: list[tuple[str, int] | None] = []
    for final, cluster in zip(finals, clusters, strict=True):
        if voice := (by_voice and final.voice) or cluster_voices[cluster]:
            keys.append(("voice", voice))
        else:
            keys.append(None if by_voice else ("direction", cluster))
    labels = {
        key: _find_majority(members, lambda final: final.person)
        for key, members in _group_finals(finals, keys).items()
        if key
    }
    numbers = count(1)
    for final, key in zip(finals, keys, strict=True):
        if key and not (final.person or labels[key]):
            labels[key] = f"Speaker {next(numbers)}"
    return [final.person or (key and labels[key]) for final, key in zip(finals, keys, strict=True)]


def _cluster_directions(finals: Sequence[Final]) -> list[int]:
    """Each final's cluster index. The most reliable bearings found the clusters."""
    azimuths = np.array(
        [one.azimuth_deg if one.azimuth_world_deg is None else one.azimuth_world_deg for one in finals]
    )
    centres: list[float] = []
    for index in np.argsort([-final.azimuth_confidence * final.evidence for final in finals], kind="stable"):
        radius_deg = SAME_PLACE_DEG * (2 if finals[index].azimuth_confidence < 0.5 else 1)
        if all(abs(signed_angle(azimuths[index] - centre)) > radius_deg for centre in centres):
            centres.append(float(azimuths[index]))
    return [int(np.abs(signed_angle(np.array(centres) - azimuth)).argmin()) for azimuth in azimuths]


def _group_finals(finals: Sequence[Final], keys: Iterable[K]) -> dict[K, list[Final]]:
    groups = defaultdict(list)
    for final, key in zip(finals, keys, strict=True):
        groups[key].append(final)
    return groups


def _find_majority(finals: list[Final], get_value: Callable[[Final], K], min_s: float = 0.0) -> K | None:
    """The value that has over half of the speech in `finals`, and at least `min_s` of it."""
    milliseconds = Counter[K]()
    for final in finals:
        milliseconds[get_value(final)] += round(1000 * (final.end - final.start))
    ((value, duration_ms),) = milliseconds.most_common(1)
    return value if 2 * duration_ms > milliseconds.total() and duration_ms >= 1000 * min_s else None
