"""The model of an interval. It takes the same steps as the regressor, just after it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.core.arrays import Floats, Ints, Records, records
from ocostream.core.jit import compiled
from ocostream.core.limits import LARGEST_LABEL
from ocostream.core.losses import Objective
from ocostream.core.rows import Row
from ocostream.core.table import KeyTable
from ocostream.core.vectors import bounded
from ocostream.features.raw import RawRow
from ocostream.features.scaler import most_slots
from ocostream.models.intervals.context import (
    CONTEXT_WIDTH,
    SIZES,
    IntervalContext,
    interval_context,
)
from ocostream.models.intervals.end import IntervalEnd, interval_end
from ocostream.models.running_unit import RunningUnit, running_unit
from ocostream.models.steps import LEARN, LOWER, MEMBERS, PREDICT, PREDICTION, UPPER

# Its columns of what is served follow the regressor's, and end with LOWER and UPPER.
_UNIT, _BETS, _COIN_SUMS, _CONTEXT = 0, 1, 3, 5
INTERVAL_WIDTH = _CONTEXT + CONTEXT_WIDTH + 2

_CAUTION = 3.0  # rows: a unit measured on this many is doubled


@stored("model.interval")
@compiled
class IntervalModel(NamedTuple):
    """It learns from what was served, so a late label judges the interval that its event got."""

    unit: Annotated[RunningUnit, "unit"]
    weight_unit: Annotated[RunningUnit, "weight_unit"]
    context: Annotated[IntervalContext, "context"]
    ends: Annotated[tuple[IntervalEnd, IntervalEnd], "ends"]
    totals: Annotated[Records, "totals"]
    scratch_slots: Ints
    scratch_served: Floats  # its columns, where the caller has no room for them

    def step(self, raw: RawRow, action: int, label: float, weight: float, served: Floats) -> None:
        own = served[-INTERVAL_WIDTH:] if len(served) > MEMBERS else self.scratch_served
        prediction = bounded(served[PREDICTION], LARGEST_LABEL)
        x = Row(self.scratch_slots, own[_CONTEXT : _CONTEXT + CONTEXT_WIDTH])
        if action & PREDICT:
            self.context.describe(raw, prediction, x.values)
            self.predict(x, prediction, own)
        if not action & LEARN:
            return

        totals = self.totals[0]
        if not math.isnan(own[_UNIT]):
            weight = self.weight_unit.measure(weight)
            if own[_UNIT] > 0.0:
                self.judge(x, label, prediction, weight, own)
            if not totals.residuals:
                self.unit.restart(0.0)
            self.context.learn(raw, prediction, self.unit.measure(label - prediction), weight)
            totals.residuals += 1.0
        elif totals.examples and not totals.residuals:
            self.unit.measure(label - totals.last_label)  # a stand-in, while residuals are pending
        totals.examples, totals.last_label = totals.examples + 1.0, label

    def predict(self, x: Row, prediction: float, own: Floats) -> None:
        unit = self.unit.size() * (1.0 + _CAUTION / max(self.unit.totals[0].count, 1.0))
        for side in range(2):
            end = self.ends[side]
            own[_BETS + side], own[_COIN_SUMS + side] = end.bet(), end.coin_sum()
            own[LOWER + side] = prediction + (2 * side - 1) * unit * (end.fitted(x) + end.bet())
        if own[LOWER] > own[UPPER]:
            own[LOWER] = own[UPPER] = min(max(prediction, own[UPPER]), own[LOWER])
        own[_UNIT] = unit if self.totals[0].residuals else 0.0
        if not (prediction or self.examples()):  # the residual of a blind 0 is no guide to others
            own[_UNIT] = math.nan

    def judge(self, x: Row, label: float, prediction: float, weight: float, own: Floats) -> None:
        for side in range(2):
            end, sign = self.ends[side], 2 * side - 1
            end.fit(x, sign * (label - prediction) / own[_UNIT], weight)
            missed = sign * (label - own[LOWER + side]) > 0.0
            if missed or own[LOWER] < own[UPPER]:  # a single point can be no narrower
                end.settle(weight * (missed - end.tail), own[_BETS + side], own[_COIN_SUMS + side])

    def expect(self, soon: RawRow, later: RawRow, latest: RawRow) -> None:
        pass

    def table(self) -> KeyTable:
        return self.context.scaler.table

    def size_for(self, raw: RawRow) -> int:
        return self.context.scaler.size_for(raw)

    def served_width(self) -> int:
        return INTERVAL_WIDTH

    def examples(self) -> int:
        return int(self.totals[0].examples)


@dataclass(frozen=True)
class IntervalSpec:
    """What is needed to start the model of an interval at any size."""

    coverage: float
    objective = Objective("squared")
    recipe = SIZES
    max_features = 1 << 14

    @property
    def largest_size(self) -> int:
        return most_slots(self.max_features)

    def start(self, size: int) -> IntervalModel:
        lower, upper = (interval_end(self.coverage, CONTEXT_WIDTH) for _ in range(2))
        return IntervalModel(
            running_unit(),
            running_unit(),
            interval_context(size, self.max_features),
            (lower, upper),
            records(1, examples=0.0, residuals=0.0, last_label=0.0),
            np.arange(CONTEXT_WIDTH),
            np.zeros(INTERVAL_WIDTH),
        )


def served_under(before: float | None, now: float | None, served: Floats) -> Floats:
    """Return what rows were served under one coverage, as a model under another can learn it.

    They count as rows that had no interval. Their residuals still teach it their size.
    """
    if before == now:
        return served
    blank = np.zeros((len(served), INTERVAL_WIDTH if now else 0))
    blank[:, LOWER:] = math.nan
    return np.hstack((served[:, :-INTERVAL_WIDTH] if before else served, blank))
