"""Exponential weights: expert k gets a share in proportion to exp(−η × its total loss).

AdaHedge (de Rooij, van Erven, Grünwald and Koolen, 2014) takes η = ln K / Δ, where Δ sums the
gaps between the loss paid and the mix loss. It starts as the plain leader.
"""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats, Records, records
from ocostream.compiler.jit import compiled, inlined
from ocostream.core.limits import LARGEST_VALUE
from ocostream.core.losses import Feedback
from ocostream.core.rows import Row
from ocostream.core.step_sizes import StepSizes
from ocostream.core.vectors import add_row, inner_product, is_round


@stored("hedge")
@compiled
class HedgeLearner(NamedTuple):
    steps: Annotated[StepSizes, "steps"]
    losses: Annotated[Floats, "losses"]
    weights: Annotated[Floats, "weights"]

    def dot(self, x: Row) -> float:
        return inner_product(self.weights, x)

    def update(self, x: Row, feedback: Feedback) -> None:
        if is_round(x, feedback):
            self.steps.count_round()
            add_row(self.losses, x, feedback.slope)
            _reweigh(self.weights, self.losses, self.steps.step())


@stored("ada_hedge")
@compiled
class AdaHedgeLearner(NamedTuple):
    losses: Annotated[Floats, "losses"]
    weights: Annotated[Floats, "weights"]
    totals: Annotated[Records, "totals"]

    def dot(self, x: Row) -> float:
        return inner_product(self.weights, x)

    def update(self, x: Row, feedback: Feedback) -> None:
        if is_round(x, feedback):
            before = self.reweigh()  # afresh, since experts may have joined
            paid = feedback.slope * self.dot(x)
            add_row(self.losses, x, feedback.slope)
            mix_loss = self.reweigh() - before
            self.totals[0].gaps += max(paid - mix_loss, 0.0)
            self.reweigh()

    def reweigh(self) -> float:
        gaps, log_size = self.totals[0].gaps, math.log(max(len(self.losses), 2))
        # A finite rate lets experts who tie share the weight.
        eta = log_size / gaps if gaps * LARGEST_VALUE > log_size else LARGEST_VALUE
        return _reweigh(self.weights, self.losses, eta)


@inlined
def _reweigh(weights: Floats, losses: Floats, eta: float) -> float:
    """Set the weights, and return the total mix loss −ln(mean of exp(−η loss))/η."""
    least, mass = math.inf, 0.0
    for loss in losses:
        least = min(least, loss)
    for k in range(len(losses)):
        weights[k] = math.exp(-eta * (losses[k] - least))
    # A loop that both stored and summed would round one way or another as the arrays lie in memory.
    for weight in weights:
        mass += weight
    for k in range(len(losses)):
        weights[k] /= mass
    return least - math.log(mass / len(losses)) / eta


def hedge(size: int, rates: StepSizes) -> HedgeLearner:
    return HedgeLearner(rates, np.zeros(size), np.full(size, 1.0 / size))


def ada_hedge(size: int) -> AdaHedgeLearner:
    return AdaHedgeLearner(np.zeros(size), np.full(size, 1.0 / size), records(1, gaps=0.0))
