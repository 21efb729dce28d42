"""Exponential weights: expert k gets a share in proportion to exp(−η × its total loss).

AdaHedge (de Rooij, van Erven, Grünwald and Koolen, 2014) takes η = ln K / Δ, where Δ sums the
gaps between the loss paid and the mix loss. It starts as the plain leader.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ocostream.core.arrays import Floats, Records, records
from ocostream.core.jit import compiled
from ocostream.core.losses import Feedback
from ocostream.core.rows import Row
from ocostream.core.vectors import add_row, inner_product, is_round

_LARGEST_RATE = 1e150  # finite, so that experts who tie share the weight


@compiled
class HedgeLearner(NamedTuple):
    eta: float
    adaptive: bool
    losses: Floats
    weights: Floats
    totals: Records

    def dot(self, x: Row) -> float:
        return inner_product(self.weights, x)

    def update(self, x: Row, feedback: Feedback) -> None:
        if not is_round(x, feedback):
            return
        if not self.adaptive:
            add_row(self.losses, x, feedback.slope)
            self.reweigh(self.eta)
            return
        before = self.reweigh(self.rate())  # afresh, since experts may have joined
        paid = feedback.slope * self.dot(x)
        add_row(self.losses, x, feedback.slope)
        mix_loss = self.reweigh(self.rate()) - before
        self.totals[0].gaps += max(paid - mix_loss, 0.0)
        self.reweigh(self.rate())

    def rate(self) -> float:
        gaps, log_size = self.totals[0].gaps, math.log(max(len(self.losses), 2))
        return float(log_size / gaps) if gaps * _LARGEST_RATE > log_size else _LARGEST_RATE

    def reweigh(self, eta: float) -> float:
        """Set the weights, and return the total mix loss −ln(mean of exp(−η loss))/η."""
        least, mass = math.inf, 0.0
        for loss in self.losses:
            least = min(least, loss)
        for k in range(len(self.losses)):
            self.weights[k] = math.exp(-eta * (self.losses[k] - least))
            mass += self.weights[k]
        for k in range(len(self.losses)):
            self.weights[k] /= mass
        return least - math.log(mass / len(self.losses)) / eta


def hedge(size: int, eta: float | None) -> HedgeLearner:
    """Return Hedge, or AdaHedge if `eta` is None."""
    uniform, totals = np.full(size, 1.0 / size), records(1, gaps=0.0)
    return HedgeLearner(float(eta or 0.0), eta is None, np.zeros(size), uniform, totals)
