"""Precision and recall of a classifier, at the usual thresholds and at its own."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats
from ocostream.meter.block import ScoredRows
from ocostream.meter.reading import OperatingPoint
from ocostream.models.targets.decision import ABOVE_EVEN

_USUAL = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 0.99)


@stored("meter.thresholds")
class ThresholdCounts(NamedTuple):
    own: Annotated[float, "own"] = ABOVE_EVEN
    weights: Annotated[Floats, "weights"] = np.zeros((2, 1))
    """Each class's weight below the first threshold, and from each threshold to the next."""

    def after(self, block: ScoredRows) -> ThresholdCounts:
        thresholds = self._thresholds()
        reached = np.searchsorted(thresholds, block.predictions, "right")
        cells = 2 * reached + (block.labels > 0.5)
        added = np.bincount(cells, block.weights, 2 * len(thresholds) + 2).reshape(-1, 2).T
        return self._replace(weights=self.weights + added)

    def points(self) -> tuple[OperatingPoint, ...]:
        """Return a point for each threshold, once there has been a positive."""
        if not self.weights[1].any():
            return ()
        negatives, positives = np.cumsum(self.weights[:, ::-1], axis=1)[:, ::-1].tolist()
        return tuple(
            OperatingPoint(
                threshold=0.5 if threshold == ABOVE_EVEN else threshold,
                is_served=threshold == self.own,
                flagged=(wrong + right) / (negatives[0] + positives[0]),
                precision=right / (wrong + right) if wrong + right else None,
                recall=right / positives[0],
            )
            for threshold, wrong, right in zip(
                self._thresholds(), negatives[1:], positives[1:], strict=True
            )
        )

    def _thresholds(self) -> list[float]:
        return sorted([self.own, *(t for t in _USUAL if not math.isclose(t, self.own))])


def average_precision(negatives: Floats, positives: Floats) -> float | None:
    """Return the mean precision at a positive, given each class's weight by rising score."""
    if not (negatives.any() and positives.any()):
        return None
    right, flagged = np.cumsum(positives[::-1]), np.cumsum((negatives + positives)[::-1])
    met = flagged > 0.0
    return float(positives[::-1][met] @ (right[met] / flagged[met]) / right[-1])
