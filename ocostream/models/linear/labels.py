"""What lies between a linear learner and its labels, which are classes or quantities.

The two are separate types, so that a model's loop is compiled with only the one that it needs.
"""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.jit import compiled
from ocostream.core.losses import HINGE, KINDS, LOGISTIC, SQUARED, Loss, Objective, sigmoid
from ocostream.core.rows import Row
from ocostream.core.vectors import bounded
from ocostream.features.scales import FEW
from ocostream.models.linear.corrections import (
    Calibration,
    LabelGuard,
    QuantileOffset,
    calibration,
    label_guard,
    quantile_offset,
)
from ocostream.models.units import LabelUnits, label_units

_ORDINARY, _FAR_OUT = 3.0, 6.0  # deviations
_YOUTH = 0.02  # of the rows learnt: at this delay, a calibration remembers about a quarter of them


@compiled
class Example(NamedTuple):
    """A row to learn, with the learner's margin now and when the row was served."""

    x: Row
    label: float
    weight: float
    margin: float
    served: float
    examples: float  # before this one
    delay: float


@stored("labels.classes")
@compiled
class ClassLabels(NamedTuple):
    kind: int
    calibration: Annotated[Calibration, "calibration"]

    def unit(self) -> float:
        return 1.0

    def offset(self) -> float:
        return 0.0

    def link(self, margin: float) -> float:
        return self.calibration.probability(margin) if self.kind == HINGE else sigmoid(margin)

    def learn(self, example: Example) -> Loss:
        """Return the loss that the learner is to see."""
        _, label, weight, _, served, examples, delay = example
        if self.kind == HINGE:
            # A young learner's margins still move, and their calibration must keep up.
            self.calibration.learn(served, label, weight, min(delay, _YOUTH * examples))
        # Named outright, so that the compiler can drop the code of every other loss.
        return Loss(HINGE if self.kind == HINGE else LOGISTIC, label, weight, 0.5, delay)


@stored("labels.quantities")
@compiled
class QuantityLabels(NamedTuple):
    """The model's margin is `offset` + `unit` × the learner's."""

    kind: int
    quantile: float
    standardize: bool
    units: Annotated[LabelUnits, "units"]
    guard: Annotated[LabelGuard, "guard"]
    coverage: Annotated[QuantileOffset, "coverage"]

    def unit(self) -> float:
        return self.units.unit()

    def offset(self) -> float:
        return self.units.origin() + self.units.unit() * self.coverage.offset()

    def link(self, margin: float) -> float:
        return margin

    def learn(self, example: Example) -> Loss:
        """Return the loss that the learner is to see: in its units, and with outliers held."""
        x, given, weight, margin, served, examples, delay = example
        units = self.units
        if not self.standardize:
            return Loss(self.kind, given, weight, self.quantile, delay)
        # With today's offset, or it would answer one error as often as there are labels pending.
        served = self.offset() + self.unit() * served
        if examples == 0.0 and units.fit_intercept:
            units.totals[0].origin = served = given
        is_ordinary = units.deviations(given) < _ORDINARY
        if not units.observe(given, margin):
            return Loss(self.kind, 0.0, 0.0, self.quantile, delay)

        label, largest_value = units.inner(units.held(given)), x.largest()
        # A far-out feature is followed in predicting, but its row is given less weight.
        pull = _FAR_OUT / max(largest_value, _FAR_OUT)
        self.coverage.hold(units.largest_error())
        plausibility = self.guard.plausibility(abs(label - margin))
        is_belied = is_ordinary and largest_value > _ORDINARY  # a far value, and a usual label
        pull = pull * pull * plausibility if is_belied else math.sqrt(pull)
        # Held, or one wild label would move the quantile's offset by as much.
        excess = bounded((given - served) / units.unit(), self.guard.limit())
        label = self.guard.tame(label, margin, examples >= FEW)
        if self.kind != SQUARED and units.fit_intercept:
            self.coverage.learn(self.quantile, excess, weight, delay)
        return Loss(self.kind, label, weight * pull, self.quantile, delay)


def labels_for(objective: Objective) -> ClassLabels | QuantityLabels:
    kind = KINDS[objective.loss]
    if kind in (LOGISTIC, HINGE):
        return ClassLabels(kind, calibration())
    settings = kind, float(objective.quantile), bool(objective.standardize)
    return QuantityLabels(
        *settings, label_units(objective.fit_intercept), label_guard(), quantile_offset()
    )
