"""A vector θ with its Lq norm, and its mirror image ∇(‖θ‖²/2), whose Lp norm is the same.

θ is kept as scale × entries, and Σ|entry|^q as a running sum, so that adding a row or scaling
the whole costs no more than the row.
"""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats, Records, records
from ocostream.compiler.jit import compiled
from ocostream.core.limits import LARGEST_INPUT
from ocostream.core.rows import Row
from ocostream.core.vectors import inner_product, power

# The running sum is taken afresh when it nears the ends of the floats, or falls so far below its
# peak that cancellation has cost it digits.
_FALL = 1e-4


@stored("dual_vector")
@compiled
class DualVector(NamedTuple):
    q: float
    entries: Annotated[Floats, "entries"]
    totals: Annotated[
        Records, "totals"
    ]  # its q is that of the running sum, and lags when a learner has just grown

    def norm(self) -> float:
        totals = self.totals[0]
        return float(totals.scale * power(totals.powers, 1.0 / totals.q))

    def mirrored_dot(self, x: Row) -> float:
        totals = self.totals[0]
        if totals.q == 2.0:
            return float(totals.scale * inner_product(self.entries, x))
        if totals.powers == 0.0:
            return 0.0
        total = 0.0
        for k in range(x.size()):
            i, value = x.entry(k)
            entry = self.entries[i]
            total += math.copysign(power(abs(entry), totals.q - 1.0), entry) * value
        return float(totals.scale * total * power(totals.powers, 2.0 / totals.q - 1.0))

    def add(self, x: Row, factor: float) -> None:
        totals = self.totals[0]
        step, ceiling = factor / totals.scale, power(LARGEST_INPUT * LARGEST_INPUT, 1.0 / self.q)
        gained = lost = 0.0
        for k in range(x.size()):
            i, value = x.entry(k)
            if value != 0.0:
                lost += power(abs(self.entries[i]), self.q)
                self.entries[i] += step * value
                gained += power(min(abs(self.entries[i]), ceiling), self.q)
        totals.powers += gained - lost
        totals.peak = max(totals.peak, totals.powers)
        least = max(_FALL * totals.peak, 1 / LARGEST_INPUT)
        if totals.q != self.q or not least < totals.powers < LARGEST_INPUT:
            self.refresh()

    def shrink_to(self, radius: float) -> None:
        self.totals[0].scale *= radius / max(radius, self.norm())

    def refresh(self) -> None:
        totals = self.totals[0]
        largest, powers = 1.0 / (LARGEST_INPUT * totals.scale), 0.0
        for entry in self.entries:
            largest = max(largest, abs(entry))
        for i in range(len(self.entries)):
            if self.entries[i] != 0.0:
                self.entries[i] /= largest
                powers += power(abs(self.entries[i]), self.q)
        totals.scale *= largest
        totals.powers, totals.peak, totals.q = powers, powers, self.q


def dual_vector(size: int, q: float) -> DualVector:
    return DualVector(float(q), np.zeros(size), records(1, scale=1.0, powers=0.0, peak=0.0, q=q))
