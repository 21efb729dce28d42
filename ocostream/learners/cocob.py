"""COCOB: coin betting that needs no bound on the gradients (Orabona and Tommasi, 2017)."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import compiled
from ocostream.core.limits import LARGEST_LABEL


@stored("bettors.cocob")
@compiled
class COCOBBettors(NamedTuple):
    """Bets the fraction θ/(G + L) of the wealth ε + R/L.

    θ is minus the sum of the gradients, G the sum of their sizes, L the largest size, and R the
    reward so far, which is never let fall below zero.
    """

    epsilon: float
    accounts: Annotated[Records, "accounts"]

    def bet(self, i: int) -> float:
        return float(self.accounts[i].bet)

    def settle(self, i: int, gradient: float) -> None:
        account = self.accounts[i]
        largest = max(account.largest, abs(gradient))
        reward = min(max(account.reward - gradient * account.bet, 0.0), LARGEST_LABEL * largest)
        coin_sum = account.coin_sum - gradient
        size_sum = account.size_sum + abs(gradient)
        account.bet = coin_sum / (size_sum + largest) * (self.epsilon + reward / largest)
        account.largest, account.reward = largest, reward
        account.coin_sum, account.size_sum = coin_sum, size_sum


def cocob_bettors(count: int, epsilon: float) -> COCOBBettors:
    accounts = records(count, bet=0.0, coin_sum=0.0, size_sum=0.0, largest=0.0, reward=0.0)
    return COCOBBettors(float(epsilon), accounts)
