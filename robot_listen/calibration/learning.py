"""Turns utterances from the front, the left and other sides into a corrected array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec.structs import replace

from robot_listen.arrays import Array
from robot_listen.calibration.diagnosis import width_cm
from robot_listen.calibration.evidence import SAMPLES_PER_M, Evidence
from robot_listen.calibration.explanation import SHAPE_TAKES, Explainer, Explanation
from robot_listen.calibration.front_and_left import choose_front_and_left, doubt_mounting
from robot_listen.calibration.mounting import Turn, find_turn
from robot_listen.calibration.observation import Observation
from robot_listen.dsp.geometry import geometry_of
from robot_listen.errors import ListenError
from robot_listen.units import RATE, Doubles

MIN_EXPLAINED = 0.6  # the share of the takes that the result must fit
STANDING_ERROR_DEG = 4.5  # a smaller turn is more likely in where people stood than in the mounting
FAINT_SHARPNESS = 0.2
AGAIN = "Speak a metre or two away in a quiet room, facing the robot"


@dataclass(frozen=True)
class Calibration:
    array: Array
    turn: Turn
    changes: list[str]
    fit: list[str]  # how well each take fits, and all of them
    doubt: str | None  # why the mounting is not sure enough to store, with the take to repeat


def learn(array: Array, observations: Sequence[Observation], names: Sequence[str]) -> Calibration:
    """`observations` were made through `array`, of all its microphones. `names`: one for each."""
    evidence = Evidence(observations)
    explainer = Explainer(array, evidence, guided=True)
    best = explainer.best()
    planar = geometry_of(array).line_deg is None
    if planar and choose_front_and_left(evidence, best.fit):
        explainer = Explainer(array, evidence, guided=True)
        best = explainer.best()
    _check_fit(best, names)
    turn = _turn(array, best, names)
    # On a symmetrical array several orders fit. One that needs no new mounting is the likeliest.
    if best.moved and (order := _order_as_mounted(explainer.places, best, turn)) is not None:
        other = min(explainer.with_order(order, best.fit.delays), key=lambda option: option.total)
        if other.fit.cost < best.fit.cost + 1:
            best, turn = other, _turn(array, other, names)
    doubt = doubt_mounting(Evidence(observations), best.fit, names) if planar else None
    if best.freedom != "shape" and not turn.flipped and abs(turn.degrees) < STANDING_ERROR_DEG:
        turn = Turn()
    try:
        learnt = turn.of_array(_corrected(array, evidence, best))
        learnt = msgspec.convert(msgspec.to_builtins(learnt), Array)  # which checks the ranges
    except ValueError as error:
        raise ListenError(f"What fits these recordings is no usable array: {error}. {AGAIN}.") from error
    changes = list(_changes(array, learnt, evidence, explainer, best))
    return Calibration(learnt, turn, changes, list(_describe_fit(evidence, best, turn, names)), doubt)


def _check_fit(best: Explanation, names: Sequence[str]) -> None:
    explained = best.fit.explained
    if explained.mean() < MIN_EXPLAINED and len(explained) > 2:
        raise ListenError(
            f"No order, polarity, delays or positions of the microphones fit more than {explained.sum()} of "
            f"the {len(names)} utterances. Give an --array that is nearer the truth. {AGAIN}."
        )
    for name, fits in zip(names[:2], explained[:2], strict=True):
        if not fits:
            more = ", and from more sides" * (len(names) < 6)
            raise ListenError(f"The speech from {name} fits no single direction. {AGAIN}{more}.")


def _turn(array: Array, best: Explanation, names: Sequence[str]) -> Turn:
    front_deg, left_deg = best.fit.azimuths_deg[:2].tolist()
    if (turn := find_turn(front_deg, left_deg, geometry_of(array).line_deg)) is None:
        raise ListenError(
            f"The speech from {names[0]} and from {names[1]} is not at a right angle. The first must come "
            "from straight ahead, and the second from the robot's own left. If they did, add more sides."
        )
    return turn


def _order_as_mounted(stated: Doubles, best: Explanation, turn: Turn) -> np.ndarray | None:
    """Each microphone's stated place once the array is turned, if each comes to lie near one."""
    places = best.fit.places / best.fit.size
    turned = places[:, 0] + 1j * places[:, 1] * (-1 if turn.flipped else 1)
    distances = np.abs(turned[:, None] * np.exp(1j * np.radians(turn.degrees)) - stated[:, :2] @ (1, 1j))
    order: np.ndarray = distances.argmin(axis=1)
    near = distances.min(axis=1).max() < 0.35 * np.abs(turned).max()
    return order if near and len(set(order)) == len(order) else None


def _corrected(array: Array, evidence: Evidence, best: Explanation) -> Array:
    mics, fit = len(array.positions), best.fit
    found_at = np.argsort(best.order)  # the microphone in each stated place
    polarity = (np.array(array.polarity or [1] * mics) * evidence.polarity)[found_at]
    late_ms = (np.array(array.delays_ms or [0] * mics) + fit.delays * 1000 / RATE)[found_at]
    late_ms = (late_ms - late_ms.min()).round(3)
    array = replace(
        array,
        polarity=tuple(polarity.tolist()) if np.ptp(polarity) else None,
        delays_ms=tuple(late_ms.tolist()) if late_ms.max() > 0.02 else None,
    )
    if best.moved:
        channels = tuple(array.microphone_channels[mic] for mic in found_at)
        count = array.channel_count if array.channels is None else array.device_channels
        array = replace(array, channels=channels, device_channels=count)
    if best.freedom != "none":
        cos, sin = np.cos(np.radians(array.rotation_deg)), np.sin(np.radians(array.rotation_deg))
        flip = -1 if array.mirror else 1
        unmounted = fit.places[found_at] @ [[cos, -sin * flip, 0], [sin, cos * flip, 0], [0, 0, flip]]
        positions = (unmounted / SAMPLES_PER_M + np.mean(array.positions, axis=0)).round(4) + 0.0
        array = replace(array, positions=tuple(map(tuple, positions.tolist())))
    return array


def _changes(
    old: Array, new: Array, evidence: Evidence, explainer: Explainer, best: Explanation
) -> Iterator[str]:
    fit, channels = best.fit, old.microphone_channels
    if best.moved:
        yield f"Order: `channels` is now {list(new.microphone_channels)}, and was {list(channels)}."
    for channel in np.compress(evidence.polarity < 0, channels):
        yield f"Polarity: channel {channel} is reversed."
    for channel, late in zip(channels, fit.delays - fit.delays.min(), strict=True):
        if late:
            yield f"Delay: channel {channel} comes {late * 1000 / RATE:.2f} ms late."
    if best.freedom != "none":
        yield f"Size: {width_cm(fit.places):.1f} cm across, and was {width_cm(explainer.places):.1f}."
    if best.freedom == "shape":
        shift = np.linalg.norm(fit.places - explainer.places[best.order], axis=1).max()
        yield f"Positions: microphones moved by up to {shift * 100 / SAMPLES_PER_M:.1f} cm."
    if (new.rotation_deg, new.mirror) != (old.rotation_deg, old.mirror):
        yield f"Rotation {new.rotation_deg:g} degrees, {'' if new.mirror else 'not '}mirrored."


def _describe_fit(evidence: Evidence, best: Explanation, turn: Turn, names: Sequence[str]) -> Iterator[str]:
    fit = best.fit
    misfits_mm = fit.misfits * 1000 / SAMPLES_PER_M
    for name, azimuth_deg, fits in zip(names, fit.azimuths_deg, fit.explained, strict=True):
        yield f"  {name}: " + (
            f"{round(turn.of_bearing(azimuth_deg)) % 360} degrees" if fits else "does not fit"
        )
    yield (
        f"{fit.explained.sum()} of {len(names)} utterances fit, with the paths to the microphones right to "
        f"{misfits_mm[fit.explained].max():.1f} mm."
    )
    if evidence.sharpness[:2].min() < FAINT_SHARPNESS:
        yield "The direct sound from the front or the left was faint. Check the rotation with `doctor`."
    if len(names) < SHAPE_TAKES + 1:
        yield "So few sides cannot confirm the positions. Six are better."
