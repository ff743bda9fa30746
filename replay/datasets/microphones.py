"""Refuses audio whose channels would give a made-up bearing: too many copies, or one microphone alone."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from robot_listen.arrays import Array
from robot_listen.capture.checks import Survey
from robot_listen.capture.pieces import Piece
from robot_listen.dsp.geometry import geometry_of
from robot_listen.dsp.stft import STEP_S
from robot_listen.errors import ListenError
from robot_listen.frontend.alive import COPIED, DEAD, FAULT_NAMES
from robot_listen.plain import plain

PROOF_STEPS = 10 / STEP_S  # of sound, after which a fault is not expected to pass
CLEARED_STEPS = 16  # in which all microphones differ, after which the listener's own watch is enough

P = TypeVar("P", bound=Piece)

log = logging.getLogger(__name__)


def checking_microphones(pieces: Iterable[P], array: Array, rate: int, path: Path) -> Iterator[P]:
    """`pieces`, unless too few distinct microphones are in them from the start. Copies are named."""
    survey, pieces = Survey(array, rate), iter(pieces)
    for piece in pieces:
        yield piece
        if isinstance(piece, np.ndarray):
            survey.add(piece)
        if survey.distinct_steps >= CLEARED_STEPS:
            yield from pieces
            return
        if survey.faults and survey.sounding_steps > PROOF_STEPS:
            break
    faults = survey.faults
    copies = " and ".join(
        f"channel {channel} is {why}"
        for channel, why in faults.items()
        if why.startswith(FAULT_NAMES[COPIED])
    )
    left = [channel for channel in array.microphone_channels if channel not in faults]
    # Two microphones cannot tell front from back. Only of a line is that expected.
    if copies and len(left) < (3 if geometry_of(array).line_deg is None else 2):
        raise _refusal(path, f"holds one microphone's signal more than once ({copies})")
    if len(left) == 1 and set(faults.values()) == {FAULT_NAMES[DEAD]}:
        raise _refusal(path, f"has sound only on channel {left[0]}")
    if copies:
        log.warning(plain(f"{path}: {copies}. The other microphones are used."))
    yield from pieces


def _refusal(path: Path, fault: str) -> ListenError:
    return ListenError(
        f"{path} {fault}, which gives no true bearing. Record each raw microphone on its own channel, "
        "or list only the real ones in an array file."
    )
