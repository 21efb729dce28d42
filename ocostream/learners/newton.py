"""Newton steps in the form of a Kalman filter (de Vilmarest and Wintenberger, 2021).

With covariance P, spread s = xᵀPx, slope g and curvature h:

    w ← w − Px g / (1 + hs)        P ← P − Px xᵀP h / (1 + hs)

`drift` is added to P's diagonal each round, so that old rounds fade and the weights can move.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ocostream.core.arrays import Floats, Ints, Records, records
from ocostream.core.jit import compiled
from ocostream.core.losses import ABSOLUTE, HINGE, LOGISTIC, QUANTILE, Feedback, sigmoid
from ocostream.core.rows import Row, empty_row

# For normal noise, 1 / density at a quantile is 3 to 4 mean absolute errors.
_INVERSE_DENSITY = 3.5
_NOISE_MEMORY = 100.0
OUTSIDE = -1


@compiled
class StepRule(NamedTuple):
    """Gives every loss a slope and a curvature, by smoothing those that have a kink."""

    noise: Records
    knobs: Floats

    def step(self, feedback: Feedback, spread: float) -> tuple[float, float]:
        """Return g / (1 + hs) and h / (1 + hs)."""
        loss, slope, curvature = feedback.loss, feedback.slope, feedback.curvature
        if loss.kind == LOGISTIC or loss.kind == HINGE:
            doubt = 1.0 / math.sqrt(1.0 + self.knobs[0] * spread)
            margin = feedback.margin
            if loss.kind == HINGE:
                doubt *= self.knobs[1]
                margin -= (2.0 * loss.label - 1.0) * self.knobs[2]
            p = sigmoid(doubt * margin)
            slope = loss.weight * doubt * (p - loss.label)
            curvature = loss.weight * doubt * doubt * p * (1.0 - p)
            curvature /= max(1.0 - curvature * spread * self.knobs[3], 0.1)
            slope *= 1.0 + curvature * spread * self.knobs[3]
        elif loss.kind == ABSOLUTE or loss.kind == QUANTILE:
            noise = self.noise[0]
            noise.memory = min(noise.memory + 1.0, _NOISE_MEMORY)
            noise.size += (abs(feedback.margin - loss.label) - noise.size) / noise.memory
            slope *= _INVERSE_DENSITY * noise.size * (1.0 if loss.kind == ABSOLUTE else 2.0)
            curvature = 2.0 * loss.weight
        damping = 1.0 / (1.0 + curvature * spread)
        return slope * damping, curvature * damping


@compiled
class DiagonalNewton(NamedTuple):
    """Keeps only the diagonal of P. Slot 0, an estimator's intercept, has a drift of its own."""

    drift: float
    intercept_drift: float
    rule: StepRule
    beliefs: Records

    def dot(self, x: Row) -> float:
        margin = 0.0
        for k in range(x.size()):
            i, value = x.entry(k)
            margin += self.beliefs[i].weight * value
        return margin

    def update(self, x: Row, feedback: Feedback) -> None:
        self.beliefs[0].variance += self.intercept_drift
        step, shrink = self.rule.step(feedback, self.spread(x))
        self.move(x, step, shrink)

    def spread(self, x: Row) -> float:
        spread = 0.0
        for k in range(x.size()):
            i, value = x.entry(k)
            spread += self.beliefs[i].variance * value * value
        return spread

    def move(self, x: Row, step: float, shrink: float) -> None:
        for k in range(x.size()):
            i, value = x.entry(k)
            belief = self.beliefs[i]
            gain = belief.variance * value
            belief.weight -= gain * step
            kept = max(belief.variance - gain * gain * shrink, 0.0)
            belief.variance = kept + self.drift * (value != 0.0)

    def rescale(self, slot: int, stretch: float, shift: float, anchor: int) -> None:
        belief = self.beliefs[slot]
        self.beliefs[anchor].weight += belief.weight * shift
        belief.weight *= stretch
        belief.variance = min(
            belief.variance * stretch * stretch, max(belief.variance, self.rule.knobs[4])
        )


@compiled
class FullNewton(NamedTuple):
    """Keeps all of P for the first coordinates to prove frequent, and its diagonal for the rest."""

    diagonal: DiagonalNewton
    covariance: Floats
    head: Ints  # the slot at each place of the covariance
    places: Ints  # the place of each slot, or OUTSIDE
    sightings: Floats
    totals: Records
    scratch_gain: Floats
    scratch_tail: Row

    def dot(self, x: Row) -> float:
        return self.diagonal.dot(x)

    def update(self, x: Row, feedback: Feedback) -> None:
        tail = self.split(x)
        size, gain = int(self.totals[0].head_size), self.scratch_gain
        for j in range(size):
            gain[j] = 0.0
        for k in range(x.size()):
            i, value = x.entry(k)
            if self.places[i] != OUTSIDE:
                row = self.covariance[self.places[i]]
                for j in range(size):
                    gain[j] += row[j] * value
        spread = 0.0
        for k in range(x.size()):
            i, value = x.entry(k)
            if self.places[i] != OUTSIDE:
                spread += gain[self.places[i]] * value

        spread = max(spread, 0.0) + self.diagonal.spread(tail)
        step, shrink = self.diagonal.rule.step(feedback, spread)
        self.diagonal.move(tail, step, shrink)
        root = math.sqrt(shrink)
        for j in range(size):
            self.diagonal.beliefs[self.head[j]].weight -= gain[j] * step
            gain[j] *= root  # so that rounding keeps P symmetric
        for place in range(size):
            row, own_gain = self.covariance[place], gain[place]
            for j in range(size):
                row[j] -= own_gain * gain[j]
        for k in range(x.size()):
            i, value = x.entry(k)
            place = self.places[i]
            if place != OUTSIDE and value != 0.0:
                self.covariance[place, place] += (
                    self.diagonal.drift + (i == 0) * self.diagonal.intercept_drift
                )

    def split(self, x: Row) -> Row:
        """Admit to the head what has become frequent, and return the entries still outside."""
        totals, tail, outside = self.totals[0], self.scratch_tail, 0
        totals.rounds += 1.0
        for k in range(x.size()):
            i, value = x.entry(k)
            if self.places[i] != OUTSIDE or value == 0.0:
                continue
            self.sightings[i] += 1.0
            place, seen = int(totals.head_size), self.sightings[i]
            kn = self.diagonal.rule.knobs
            if place < len(self.head) and seen * min(seen, kn[5]) >= totals.rounds * kn[6] - kn[7]:
                self.head[place], self.places[i] = i, place
                self.covariance[place, place] = self.diagonal.beliefs[i].variance
                totals.head_size += 1.0
            else:
                tail.slots[outside], tail.values[outside] = i, value
                outside += 1
        return Row(tail.slots[:outside], tail.values[:outside])

    def rescale(self, slot: int, stretch: float, shift: float, anchor: int) -> None:
        self.diagonal.rescale(slot, stretch, shift, anchor)
        place, base, P = self.places[slot], self.places[anchor], self.covariance
        if place == OUTSIDE:
            return
        size = int(self.totals[0].head_size)
        if base != OUTSIDE:
            for j in range(size):
                P[base, j] += shift * P[place, j]
            for j in range(size):
                P[j, base] += shift * P[j, place]
        stretch = min(stretch, max(1.0, math.sqrt(self.diagonal.rule.knobs[4] / P[place, place])))
        for j in range(size):
            P[place, j] *= stretch
            P[j, place] *= stretch


def diagonal_newton(size: int, drift: float, intercept_drift: float, knobs) -> DiagonalNewton:
    rule = StepRule(records(1, size=0.0, memory=0.0), np.array(knobs, float))
    beliefs = records(size, weight=0.0, variance=knobs[4])
    beliefs[0].variance = knobs[8]
    return DiagonalNewton(float(drift), float(intercept_drift), rule, beliefs)


def full_newton(diagonal: DiagonalNewton, most_coordinates: int) -> FullNewton:
    size = len(diagonal.beliefs)
    head = min(size, most_coordinates)
    return FullNewton(
        diagonal,
        covariance=np.zeros((head, head)),
        head=np.zeros(head, np.int64),
        places=np.full(size, OUTSIDE),
        sightings=np.zeros(size),
        totals=records(1, rounds=0.0, head_size=0.0),
        scratch_gain=np.zeros(head),
        scratch_tail=empty_row(size),
    )
