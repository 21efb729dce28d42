"""Krichevsky-Trofimov coin betting (Orabona and Pál, 2016).

In round t, bet the fraction θ/t of the wealth, where θ is minus the sum of the gradients so far.
"""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats, Records, records
from ocostream.compiler.jit import compiled
from ocostream.core.limits import LARGEST_INPUT
from ocostream.core.losses import Feedback
from ocostream.core.rows import Row
from ocostream.core.vectors import add_row, inner_product, is_round


@stored("bettors.kt")
@compiled
class KTBettors(NamedTuple):
    accounts: Annotated[Records, "accounts"]

    def bet(self, i: int) -> float:
        account = self.accounts[i]
        return float(account.coin_sum / account.next_round * account.wealth)

    def settle(self, i: int, gradient: float) -> None:
        account = self.accounts[i]
        coin = min(max(-gradient, -1.0), 1.0)  # a larger one could take more than the wealth
        account.wealth = min(account.wealth + coin * self.bet(i), LARGEST_INPUT)
        account.coin_sum += coin
        account.next_round += 1.0


@stored("vector_kt")
@compiled
class VectorKTLearner(NamedTuple):
    """θ is a vector, and all coordinates share one wealth."""

    coin_sum: Annotated[Floats, "coin_sum"]
    totals: Annotated[Records, "totals"]

    def dot(self, x: Row) -> float:
        totals = self.totals[0]
        return float(inner_product(self.coin_sum, x) / totals.next_round * totals.wealth)

    def update(self, x: Row, feedback: Feedback) -> None:
        if is_round(x, feedback):
            totals = self.totals[0]
            totals.wealth = min(totals.wealth - feedback.slope * self.dot(x), LARGEST_INPUT)
            add_row(self.coin_sum, x, -feedback.slope)
            totals.next_round += 1.0


def kt_bettors(count: int, epsilon: float) -> KTBettors:
    return KTBettors(records(count, wealth=epsilon, coin_sum=0.0, next_round=1.0))


def vector_kt(size: int, epsilon: float) -> VectorKTLearner:
    return VectorKTLearner(np.zeros(size), records(1, wealth=epsilon, next_round=1.0))
