"""What is counted among many classes, and the loss of the best rules that ignore the features."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats
from ocostream.core.losses import Objective
from ocostream.meter.block import ScoredRows
from ocostream.meter.comparator.design import Design, DesignColumns
from ocostream.meter.moments import widen
from ocostream.meter.reading import Kind

_CHANCES = np.append(0.0, 1.0 / (1.0 + np.exp(np.linspace(12.0, -24.0, 360))))


@stored("meter.class_counts")
class ClassCounts(NamedTuple):
    confusion: Annotated[Floats, "confusion"] = np.zeros((0, 0))
    """The weight of each label, by the class that was predicted for it."""
    runs: Annotated[Floats, "runs"] = np.zeros((2, 0))
    """The weight of each label where it differs from the previous one, and where it repeats it."""

    def after(self, block: ScoredRows) -> ClassCounts:
        labels, chosen = block.labels.astype(int), block.chosen.astype(int)
        count = max(len(self.confusion), labels.max(initial=-1) + 1, chosen.max(initial=-1) + 1)
        confusion, runs = np.zeros((count, count)), np.zeros((2, count))
        np.add.at(confusion, (labels, chosen), block.weights * (chosen >= 0))
        np.add.at(runs, ((labels == block.baselines[:, 0]) * 1, labels), block.weights)
        return ClassCounts(
            widen(self.confusion, count, count) + confusion, widen(self.runs, 2, count) + runs
        )

    def constant_loss(self) -> float:
        return _entropy(self.runs.sum(axis=0))

    def previous_loss(self) -> float:
        """The previous label is given the best fixed chance, and the rest goes by the shares."""
        changes, repeats = self.runs[:, self.runs.any(axis=0)]
        shares = (changes + repeats) / self.runs.sum()
        rest = np.outer(1.0 - _CHANCES, shares)
        return float(np.min(-np.log(rest) @ changes - np.log(rest + _CHANCES[:, None]) @ repeats))


@stored("meter.best_shares")
class BestShares(NamedTuple):
    """The comparator that gives each class its share of all the labels."""

    weights: Annotated[Floats, "weights"] = np.zeros(0)

    def after(
        self, objective: Objective, block: ScoredRows, columns: DesignColumns, design: Design
    ) -> BestShares:
        more = np.bincount(block.labels.astype(int), block.weights, len(self.weights))
        return BestShares(widen(self.weights, len(more)) + more)

    def total(self, objective: Objective, columns: DesignColumns) -> float:
        return _entropy(self.weights)

    def describe(self, objective: Objective) -> tuple[str, Kind]:
        return "best constant", "exact"


def _entropy(weights: Floats) -> float:
    met = weights[weights > 0.0]
    return float(met @ np.log(met.sum() / met))
