"""Finds the simplest account of the evidence: the stated array, or that with as few faults as will do."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from robot_listen.arrays import Array
from robot_listen.calibration.evidence import SAMPLES_PER_M, Evidence
from robot_listen.calibration.fit import (
    OUTLIER_COST,
    SPACING_SD,
    Fit,
    Freedom,
    Hypothesis,
    arrival_sd,
    radius_of,
    robust,
)
from robot_listen.units import Doubles

# What a fault must save in cost to be believed.
ORDER_PRICE, MOVED_PRICE, DELAY_PRICE = 7.0, 0.5, 9.0
FREEDOM_PRICES: dict[Freedom, float] = {"none": 0.0, "size": 7.0, "shape": 11.0}
SHAPE_TAKES = 3  # fewer fit any shape
SAME_DELAY = 0.8  # samples
RESTARTS = 8


@dataclass(frozen=True, eq=False)
class Explanation:
    order: np.ndarray  # (mics,) the microphone in whose stated place each one really is
    freedom: Freedom
    fit: Fit
    price: float

    @property
    def total(self) -> float:
        return self.fit.cost + self.price

    @property
    def moved(self) -> list[int]:
        return list(np.flatnonzero(self.order != np.arange(len(self.order))).tolist())


class Explainer:
    """`guided`: the first two takes are a right angle apart."""

    def __init__(self, array: Array, evidence: Evidence, guided: bool = False) -> None:
        places = np.array(array.mounted_positions)[list(evidence.mics)] * SAMPLES_PER_M
        self.places = places - places.mean(axis=0)
        self._evidence, self._guided, self._mics = evidence, guided, len(places)
        self._unmoved, self._no_groups = np.arange(self._mics), np.zeros((0, self._mics))
        self.stated = self._explain(self._unmoved, "none", self._no_groups, 1.0, np.zeros(self._mics))

    def best(self) -> Explanation:
        if self.stated.total <= min(ORDER_PRICE, FREEDOM_PRICES["size"]):
            return self.stated
        # Without diffuse sound, the mean over all sides is the best guess at the delays.
        evidence, none = self._evidence, np.zeros(self._mics)
        guesses = [evidence.diffuse_delays()] if evidence.trust.any() else []
        if np.mean(evidence.trust > 0) < 0.8:
            guesses += [none, evidence.arrivals[:, 0].mean(axis=0)]
        options = [self.stated]
        for delays in guesses:
            for order in np.unique([self._unmoved, self._best_order(delays)], axis=0):
                options += self.with_order(order, delays)
        return min(options, key=lambda option: option.total)

    def with_order(self, order: np.ndarray, delays: Doubles) -> Iterator[Explanation]:
        """Every account in which the microphones are in that order. `delays` is a guess."""
        size, groupings = self._size(order, delays), [self._no_groups]
        if np.ptp(delays) > SAME_DELAY:
            free = self._explain(order, "size", np.eye(self._mics)[1:], size, delays).fit
            size, delays = free.size, free.delays
            groupings += [groups for groups in [_groups(delays)] if len(groups)]
        for groups in groupings:
            yield self._explain(order, "none", groups, 1.0, delays)
            yield self._explain(order, "size", groups, size, delays)
            if len(self._evidence.arrivals) >= SHAPE_TAKES and self._mics > 2:
                yield self._explain(order, "shape", groups, size, delays)

    def equal_swaps(self, order: np.ndarray) -> list[tuple[int, int]]:
        """The exchanges of two microphones that give the same array as `order`, turned or mirrored."""
        spacings = np.linalg.norm(self.places[:, None] - self.places, axis=2)
        swaps = zip(combinations(range(self._mics), 2), _swaps(self._unmoved), strict=True)
        found = spacings[np.ix_(order, order)]
        return [pair for pair, swap in swaps if np.allclose(spacings[np.ix_(swap, swap)], found, atol=0.1)]

    def _explain(
        self, order: np.ndarray, freedom: Freedom, groups: Doubles, size: float, delays: Doubles
    ) -> Explanation:
        fit = Hypothesis(self._evidence, self.places[order], freedom, groups, self._guided).fit(size, delays)
        moved = np.count_nonzero(order != self._unmoved)
        price = FREEDOM_PRICES[freedom] + DELAY_PRICE * len(groups) + ORDER_PRICE * (moved > 0)
        return Explanation(order, freedom, fit, price + MOVED_PRICE * moved)

    def _size(self, order: np.ndarray, delays: Doubles) -> float:
        """A first guess, from the diffuse sound or else as if talkers were level."""
        evidence, places = self._evidence, self.places[order]
        if evidence.trust.any():
            stated = np.linalg.norm(places[evidence.pairs[0]] - places[evidence.pairs[1]], axis=1)
            return float(np.median((evidence.spacings / (stated + 0.01))[evidence.trust > 0]))
        slowness = np.linalg.pinv(places, 0.05) @ (evidence.arrivals[:, 0] - delays).T
        return max(1.0, float(np.median(np.linalg.norm(slowness, axis=0))))

    def _best_order(self, delays: Doubles) -> np.ndarray:
        """Hill climbing over exchanges, from the stated order and from a few others."""
        random, found = np.random.default_rng(0), []
        for restart in range(RESTARTS):
            order = random.permutation(self._mics) if restart else self._unmoved
            while True:
                options = np.vstack([order, _swaps(order)])
                costs = self._order_costs(options, delays)
                if costs.min() > costs[0] - 1e-6:
                    break
                order = options[np.argmax(costs < costs.min() + 1e-6)]
            found.append((round(costs[0], 3), restart, order))
            if not restart and (order == self._unmoved).all() and self.stated.fit.explained.all():
                break
        return min(found)[2]

    def _order_costs(self, orders: np.ndarray, delays: Doubles) -> Doubles:
        """How far the evidence is from plane waves on each order (orders, mics), at any size."""
        evidence, (i, j) = self._evidence, self._evidence.pairs
        heard = evidence.arrivals[:, :4] - (delays - delays.mean())
        axes, spread, _ = np.linalg.svd(self.places, full_matrices=False)
        axes = axes[:, spread > 0.05 * spread[0]][orders]  # (orders, mics, dimensions)
        waves = np.einsum("omd,tcm->otcd", axes, heard, optimize=True)
        squares = np.maximum(np.sum(heard**2, axis=2) - np.sum(waves**2, axis=3), 0)
        sd = arrival_sd(self.places) + 0.08 * min(radius_of(self.places), np.median(heard.std(axis=2)))
        takes = self._mics / 4 * robust(np.sqrt(squares) / sd) + np.minimum(
            evidence.handicaps[:, :4], OUTLIER_COST
        )
        costs = takes.min(axis=2).sum(axis=1) + MOVED_PRICE * np.sum(orders != self._unmoved, axis=1)
        if evidence.trust.any():
            stated = np.linalg.norm(self.places[:, None] - self.places, axis=2)[orders[:, i], orders[:, j]]
            stated *= evidence.spacings @ evidence.trust / (stated @ evidence.trust)[:, None]
            costs += (
                robust((stated - evidence.spacings) / (SPACING_SD + 0.1 * evidence.spacings)) @ evidence.trust
            )
        return np.asarray(costs)


def _swaps(order: np.ndarray) -> np.ndarray:
    i, j = np.triu_indices(len(order), 1)
    swapped, rows = np.tile(order, (len(i), 1)), np.arange(len(i))
    swapped[rows, i], swapped[rows, j] = order[j], order[i]
    return swapped


def _groups(delays: Doubles) -> Doubles:
    """Flags for each set of microphones with much the same delay, apart from the earliest."""
    order = np.argsort(delays)
    labels = np.cumsum(np.diff(delays[order], prepend=delays.min()) > SAME_DELAY)[np.argsort(order)]
    return np.eye(labels.max() + 1)[1:, labels]
