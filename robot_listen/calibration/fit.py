"""Fits one hypothesis about an array to the evidence, by robust Gauss-Newton.

Lengths and times are in samples at 16 kHz. A cost is about -2 log probability.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from robot_listen.calibration.evidence import SAMPLES_PER_M, Evidence
from robot_listen.units import Doubles, signed_angle

Freedom = Literal["none", "size", "shape"]

CAUCHY = 2.0  # standard deviations, beyond which a misfit is ever more likely an outlier
OUTLIER_COST = 14.0  # the most that one take can cost
# The standard deviations of what is measured and of what is assumed.
ARRIVAL_SD, ARRIVAL_SD_PER_RADIUS = 0.12, 0.01
SPACING_SD, SPACING_SD_SHARE = 0.2, 0.05
# Of the factor by which all spacings seem off. Hiss takes coherence away, so they often seem wider.
NARROWER_SD, WIDER_SD = 0.12, 0.4
FIRM = 3.0  # widens CAUCHY for that factor, which must not explain a wrong size away
LAG_SD, LAG_SD_SHARE = 0.7, 0.05
SHAPE_SD = 0.12  # of the radius
SIZE_SD = 1.0  # of its logarithm
RIGHT_ANGLE_SD_DEG = 4.5
# Talkers are at much the same elevation as each other, but that may be any: a low robot is not a small one.
ELEVATION, ELEVATION_SD, USUAL_ELEVATION_SD = np.radians([10, 8, 35])
NEARNESS, NEARNESS_SD = 0.5, 0.4  # 1 / distance in metres
ITERATIONS, NUDGE = 12, 1e-5

_GRID = np.radians(np.mgrid[0:360:5, -20:81:10].reshape(2, -1).T)  # (directions, 2) azimuth and elevation


@dataclass(frozen=True, eq=False)
class Fit:
    cost: float
    places: Doubles  # (mics, 3)
    size: float  # against the stated one
    delays: Doubles  # (mics,)
    azimuths_deg: Doubles  # (takes,)
    misfits: Doubles  # (takes,) the RMS of the arrivals' errors
    explained: np.ndarray  # (takes,) flags


def robust(deviations: Doubles) -> Doubles:
    return np.asarray(CAUCHY**2 * np.log1p((deviations / CAUCHY) ** 2))


def radius_of(places: Doubles) -> float:
    return float(np.sqrt(np.mean(np.sum((places - places.mean(axis=0)) ** 2, axis=1))))


def arrival_sd(places: Doubles) -> float:
    return ARRIVAL_SD + ARRIVAL_SD_PER_RADIUS * radius_of(places)


def arrivals_of(places: Doubles, azimuth: Doubles, elevation: Doubles, nearness: Doubles) -> Doubles:
    """(..., mics, 3) and three of (..., takes) -> (..., takes, mics), with the wavefront's curvature."""
    level = np.cos(elevation)
    towards = np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], axis=-1)
    ahead = towards @ np.swapaxes(places, -1, -2)
    aside = np.sum(places**2, axis=-1)[..., None, :] - ahead**2
    return np.asarray(aside * nearness[..., None] / (2 * SAMPLES_PER_M) - ahead)


def match(evidence: Evidence, places: Doubles, delays: Doubles, slack: float) -> tuple[Doubles, Doubles]:
    """Each candidate's cost (takes, candidates), and its azimuth and elevation on a grid (..., 2).

    `slack`: the error of `places`, in radii.
    """
    waves = arrivals_of(places, _GRID[:, 0], _GRID[:, 1], np.full(len(_GRID), NEARNESS)) + delays
    waves -= waves.mean(axis=1, keepdims=True)
    heard = evidence.arrivals
    squares = np.sum(heard**2, axis=2)[..., None] - 2 * heard @ waves.T + np.sum(waves**2, axis=1)
    costs = squares / (arrival_sd(places) + slack * radius_of(places)) ** 2
    costs += ((_GRID[:, 1] - ELEVATION) / USUAL_ELEVATION_SD) ** 2
    return costs.min(axis=2) + evidence.handicaps, _GRID[costs.argmin(axis=2)]


class Hypothesis:
    """The microphones are at `places` (mics, 3), apart from `freedom`, and each row of `groups` flags some
    that share an unknown delay. `guided`: the first two takes are a right angle apart."""

    def __init__(
        self, evidence: Evidence, places: Doubles, freedom: Freedom, groups: Doubles, guided: bool
    ) -> None:
        self._evidence, self._places, self._freedom, self._groups = evidence, places, freedom, groups
        self._sd, takes = arrival_sd(places), len(evidence.arrivals)
        # Microphones move only within the level plane, or along the line, that they span.
        _, spread, axes = np.linalg.svd(places * (1, 1, 0))
        axes = axes[: np.count_nonzero(spread > 0.1)]
        self._axes = axes[: len(axes) * (freedom == "shape")] * SHAPE_SD * radius_of(places)
        self._guided = guided and len(axes) > 1
        sizes = np.cumsum([0, takes, takes, takes, 1, 1, freedom != "none", len(groups)])
        self._parts = [*map(slice, sizes, sizes[1:]), slice(sizes[-1], None)]
        self._count = sizes[-1] + len(places) * len(self._axes)

    def fit(self, size: float, delays: Doubles) -> Fit:
        """Starts from that size and those delays (mics,)."""
        azimuth, elevation, nearness, usual, _, log_size, late, _ = self._parts
        values, evidence = np.zeros(self._count), self._evidence
        takes = np.arange(len(evidence.arrivals))
        values[log_size], values[nearness] = np.log(size), NEARNESS
        values[late] = np.linalg.lstsq(np.vstack([self._groups, np.ones(len(delays))]).T, delays)[0][:-1]
        for slack in (0.04, 0.03) if self._freedom != "shape" else (0.1, 0.05, 0.03):
            places, delays = (part[0] for part in self._layout(values[None]))
            costs, directions = match(evidence, places, delays, slack)
            chosen = costs.argmin(axis=1)
            directions = directions[takes, chosen]
            values[azimuth], values[elevation] = directions.T
            values[usual] = np.median(directions[:, 1])
            heard = evidence.arrivals[takes, chosen]
            values = self._descend(values, heard)
            if self._freedom == "none" and not len(self._groups):
                break

        mics = heard.shape[1]
        deviations = self._deviations(values[None], heard)[0]
        costs = robust(deviations) * self._weights
        own = costs[: len(takes) * (mics + 2)].reshape(len(takes), -1).sum(axis=1)
        own += evidence.handicaps[takes, chosen]
        errors = deviations[: len(takes) * (mics + 2)].reshape(len(takes), -1)[:, :mics]
        cost = np.minimum(own, OUTLIER_COST * max(1, mics / 4)).sum() + costs[len(takes) * (mics + 2) :].sum()
        places, delays = (part[0] for part in self._layout(values[None]))
        explained = (np.quantile(np.abs(errors), 0.8, axis=1) < 3) & (
            evidence.handicaps[takes, chosen] < OUTLIER_COST
        )
        return Fit(
            cost=float(cost),
            places=places,
            size=float(np.exp(values[log_size].sum())),
            delays=delays,
            azimuths_deg=np.degrees(values[azimuth]) % 360,
            misfits=np.sqrt(np.mean(errors**2, axis=1)) * self._sd,
            explained=explained,
        )

    @property
    def _weights(self) -> Doubles:
        """Of each of `_deviations`."""
        takes, _, mics = self._evidence.arrivals.shape
        priors = 1 + (self._freedom != "none") + mics * len(self._axes) + self._guided
        trust = self._evidence.trust
        return np.concatenate([np.ones(takes * (mics + 2)), trust, trust, [FIRM**2], np.ones(priors)])

    def _layout(self, values: Doubles) -> tuple[Doubles, Doubles]:
        """(trials, parameters) -> places (trials, mics, 3), delays (trials, mics)"""
        log_size, late, moves = (values[:, part] for part in self._parts[-3:])
        moved = moves.reshape(len(values), len(self._places), len(self._axes)) @ self._axes
        return (self._places + moved) * np.exp(log_size.sum(axis=1))[:, None, None], late @ self._groups

    def _deviations(self, values: Doubles, heard: Doubles) -> Doubles:
        """(trials, parameters) -> (trials, terms) in standard deviations: each take's, then the rest."""
        azimuth, elevation, nearness, usual, diffuseness, log_size, _, moves = (
            values[:, part] for part in self._parts
        )
        evidence, (i, j), (places, delays) = self._evidence, self._evidence.pairs, self._layout(values)
        errors = arrivals_of(places, azimuth, elevation, nearness) + delays[:, None] - heard
        of_takes = [
            (errors - errors.mean(axis=2, keepdims=True)) / self._sd,
            (elevation - usual)[..., None] / ELEVATION_SD,
            (nearness - NEARNESS)[..., None] / NEARNESS_SD,
        ]
        spacings = np.linalg.norm(places[:, i] - places[:, j], axis=2) * np.exp(diffuseness)
        right_angle = np.abs(signed_angle(np.degrees(azimuth[:, 1:2] - azimuth[:, :1]))) - 90
        terms = [
            np.concatenate(of_takes, axis=2).reshape(len(values), -1),
            (spacings - evidence.spacings) / (SPACING_SD + SPACING_SD_SHARE * evidence.spacings),
            (delays[:, i] - delays[:, j] - evidence.lags) / (LAG_SD + LAG_SD_SHARE * evidence.spacings),
            diffuseness / (FIRM * np.where(diffuseness < 0, NARROWER_SD, WIDER_SD)),
            (usual - ELEVATION) / USUAL_ELEVATION_SD,
            log_size / SIZE_SD,
            moves,
            right_angle[:, : self._guided] / RIGHT_ANGLE_SD_DEG,
        ]
        return np.concatenate(terms, axis=1)

    def _descend(self, values: Doubles, heard: Doubles) -> Doubles:
        """Iteratively reweighted least squares, with a numerical Jacobian and a line search."""
        nudges, weights = np.vstack([np.zeros(self._count), NUDGE * np.eye(self._count)]), self._weights
        for _ in range(ITERATIONS):
            trials = self._deviations(values + nudges, heard)
            deviations, slopes = trials[0], (trials[1:] - trials[0]) / NUDGE
            weighted = slopes * weights / (1 + (deviations / CAUCHY) ** 2)
            step = np.linalg.solve(weighted @ slopes.T + 1e-3 * np.eye(self._count), weighted @ deviations)
            options = values - np.outer([0, 0.1, 0.4, 1, 2], step)
            costs = robust(self._deviations(options, heard)) @ weights
            values = options[np.nanargmin(costs)]
            if costs[0] - np.nanmin(costs) < 0.02:
                break
        return values
