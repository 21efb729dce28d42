"""How much of the trees' output is added to the linear margin."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import compiled

MOST_TRUST = 1.5  # leaves are shrunk, so the best multiple of them is often above 1
_STEP = 0.25

REGRET_FACTOR = MOST_TRUST**2 / (2.0 * _STEP) + _STEP


@compiled
@stored("trees.trust")
class Trust(NamedTuple):
    """Projected subgradient descent from 0, with the steps of AdaGrad (Duchi and others, 2011).

    The loss is convex in the trust. So against every fixed trust, the linear model's 0 among them,
    the regret is at most `REGRET_FACTOR` times the root of the sum of the squared slopes.
    """

    most: float
    totals: Annotated[Records, "totals"]

    def level(self) -> float:
        return float(self.totals[0].level)

    def learn(self, slope: float) -> None:
        totals = self.totals[0]
        totals.squares += slope * slope
        if totals.squares > 0.0:
            level = totals.level - _STEP * slope / math.sqrt(totals.squares)
            totals.level = min(max(level, 0.0), self.most)


def trust(most: float) -> Trust:
    return Trust(most, records(1, level=0.0, squares=0.0))
