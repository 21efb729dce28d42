"""Holds a linear prediction to the range of the recent labels, as far as that has paid.

A wild feature takes a line anywhere, and no leaf can undo that. But a line may also be right to
leave the range, as under a trend. So each side has a trust of its own.
"""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import compiled
from ocostream.models.trees.trust import Trust, trust

_BLOCK = 8192.0  # labels; the range spans two blocks, so that a wild label is forgotten


@compiled
@stored("trees.label_range")
class LabelRange(NamedTuple):
    below: Annotated[Trust, "below"]
    above: Annotated[Trust, "above"]
    totals: Annotated[Records, "totals"]

    def correction(self, prediction: float) -> float:
        """Return what would bring a prediction into the range."""
        low, high = self.totals[0].low, self.totals[0].high
        return float(min(max(prediction, low), high) - prediction) if low <= high else 0.0

    def held(self, prediction: float) -> float:
        return self.corrected(prediction, self.correction(prediction))

    def corrected(self, prediction: float, correction: float) -> float:
        side = self.below if correction > 0.0 else self.above
        return prediction + side.level() * correction

    def learn(self, label: float, correction: float, slope: float) -> None:
        """`slope` is the loss's at the held prediction. It and `correction` are in one unit."""
        side = self.below if correction > 0.0 else self.above
        side.learn(slope * correction)
        totals = self.totals[0]
        if totals.labels == _BLOCK:
            totals.low, totals.high = totals.block_low, totals.block_high
            totals.labels, totals.block_low, totals.block_high = 0.0, label, label
        totals.labels += 1.0
        totals.low, totals.block_low = min(totals.low, label), min(totals.block_low, label)
        totals.high, totals.block_high = max(totals.high, label), max(totals.block_high, label)


def label_range() -> LabelRange:
    far = math.inf
    totals = records(1, labels=0.0, low=far, high=-far, block_low=far, block_high=-far)
    return LabelRange(trust(1.0), trust(1.0), totals)
