"""A linear model on raw rows: a scaler, a learner, and what lies between margin and label."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ocostream.core.arrays import Floats, Records, records
from ocostream.core.jit import compiled
from ocostream.core.losses import HINGE, KINDS, LOGISTIC, Loss, Objective, sigmoid
from ocostream.core.protocols import Learner
from ocostream.core.table import KeyTable
from ocostream.estimators.steps import LEARN, MARGIN, MEMBERS, PREDICT, PREDICTION
from ocostream.features.raw import RawRow
from ocostream.features.scaler import Scaler, most_slots, scaler
from ocostream.recipes.base import Recipe
from ocostream.recipes.portfolio import start_bounded
from ocostream.reductions.blend import BlendLearner

# In deviations. A class seldom turns on how far out a value is; a quantity should follow its line.
_CLIP_FOR_CLASSES, _CLIP_FOR_QUANTITIES = 6.0, 50.0


@compiled
class LabelGuard(NamedTuple):
    """Moves a label that is far off the prediction closer, unless the one before was as far off.

    So a lone outlier does little harm, while a lasting change is learnt from its second row.
    """

    errors: Records

    def tame(self, label: float, margin: float) -> float:
        errors, error = self.errors[0], abs(label - margin)
        limit = 3.0 * max(errors.peak, errors.latest)
        tamed = min(error, limit) if limit > 0.0 else error
        errors.peak, errors.latest = max(0.999 * errors.peak, tamed), error
        return label if tamed == error else margin + (label - margin) * (tamed / error)


@compiled
class Calibration(NamedTuple):
    """Turns a hinge margin m into the probability sigmoid(a m), with an `a` for each sign of m.

    With no offset, the likelier class is always the one on the margin's side.
    """

    sides: Records

    def probability(self, margin: float) -> float:
        return sigmoid(self.sides[int(margin > 0.0)].steepness * margin)

    def learn(self, margin: float, label: float, weight: float) -> None:
        side, p = self.sides[int(margin > 0.0)], self.probability(margin)
        side.variance /= 1.0 + side.variance * weight * p * (1.0 - p) * margin * margin
        step = min(max(side.variance * weight * (p - label) * margin, -1.0), 1.0)
        side.steepness = max(side.steepness - step, 0.01)
        side.variance += 1e-4


@compiled
class LinearModel(NamedTuple):
    kind: int
    quantile: float
    scaler: Scaler
    learner: Learner
    guard: LabelGuard
    calibration: Calibration
    totals: Records
    scratch_members: Floats  # the very array that a blend judges its members on, or an empty one

    def step(self, raw: RawRow, action: int, label: float, weight: float, served: Floats) -> None:
        totals, members = self.totals[0], self.scratch_members
        x = self.scaler.row(raw)
        margin = self.learner.dot(x)
        if action & PREDICT:
            served[MARGIN] = margin + totals.origin
            served[PREDICTION] = self.link(served[MARGIN])
            for k in range(min(len(members), len(served) - MEMBERS)):
                served[MEMBERS + k] = members[k]
        if not action & LEARN:
            return

        if self.scaler.observe(raw, self.learner):
            x = self.scaler.row(raw)
            margin = self.learner.dot(x)
        if action == LEARN:
            for k in range(len(members)):
                members[k] = served[MEMBERS + k]
        # Only ratios of sample weights should count, not their units.
        relative_weight = weight * (totals.examples + 1.0) / (totals.weight + 1.0)
        loss = Loss(self.kind, label, relative_weight, self.quantile)
        if loss.has_units() and self.scaler.standardize:
            if totals.examples == 0.0 and self.scaler.fit_intercept:
                totals.origin = label
            label = self.guard.tame(label - totals.origin, margin)
            loss = Loss(self.kind, label, relative_weight, self.quantile)
        elif self.kind == HINGE:
            self.calibration.learn(served[MARGIN], label, relative_weight)
        self.learner.update(x, loss.at(margin))
        totals.examples += 1.0
        totals.weight += weight

    def link(self, margin: float) -> float:
        if self.kind == HINGE:
            return self.calibration.probability(margin)
        return sigmoid(margin) if self.kind == LOGISTIC else margin

    def table(self) -> KeyTable:
        return self.scaler.table

    def size_for(self, raw: RawRow) -> int:
        return self.scaler.size_for(raw)

    def served_width(self) -> int:
        return MEMBERS + len(self.scratch_members)

    def examples(self) -> int:
        return int(self.totals[0].examples)


@dataclass(frozen=True)
class LinearBlueprint:
    """What is needed to start a linear model at any size."""

    objective: Objective
    recipe: Recipe
    max_features: int

    @property
    def largest_size(self) -> int:
        return most_slots(self.max_features)

    def start(self, size: int) -> LinearModel:
        objective, learner = self.objective, start_bounded(self.recipe, size)
        kind = KINDS[objective.loss]
        clip = _CLIP_FOR_CLASSES if kind in (LOGISTIC, HINGE) else _CLIP_FOR_QUANTITIES
        return LinearModel(
            kind,
            float(objective.quantile),
            scaler(size, self.max_features, objective.standardize, objective.fit_intercept, clip),
            learner,
            LabelGuard(records(1, peak=0.0, latest=0.0)),
            Calibration(records(2, steepness=1.5, variance=1.0)),
            records(1, examples=0.0, weight=0.0, origin=0.0),
            learner.scratch_served.values if isinstance(learner, BlendLearner) else np.zeros(0),
        )
