"""Coin betting whose fraction is learnt by Online Newton Steps (Cutkosky and Orabona, 2018)."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import compiled
from ocostream.core.limits import LARGEST_INPUT

_STEP = 2.0 / (2.0 - math.log(3.0))


@stored("bettors.ons")
@compiled
class ONSBettors(NamedTuple):
    accounts: Annotated[Records, "accounts"]

    def bet(self, i: int) -> float:
        return float(self.accounts[i].fraction * self.accounts[i].wealth)

    def settle(self, i: int, gradient: float) -> None:
        account = self.accounts[i]
        gradient = min(max(gradient, -1.0), 1.0)  # a larger one could take more than the wealth
        growth = 1.0 - gradient * account.fraction
        slope = gradient / growth  # of −ln(growth), in the fraction
        account.wealth = min(account.wealth * growth, LARGEST_INPUT)
        account.squares += slope * slope
        account.fraction = min(max(account.fraction - _STEP * slope / account.squares, -0.5), 0.5)


def ons_bettors(count: int, epsilon: float) -> ONSBettors:
    return ONSBettors(records(count, wealth=epsilon, fraction=0.0, squares=1.0))
