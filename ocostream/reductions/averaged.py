"""Online to batch: the average of the points that a learner has played."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats, Records, records
from ocostream.compiler.jit import compiled
from ocostream.core.losses import Feedback, linear
from ocostream.core.protocols import Learner
from ocostream.core.rows import Row, dense_row
from ocostream.core.vectors import inner_product, norm, read_point


@stored("averaged")
@compiled
class AveragedLearner(NamedTuple):
    """The inner learner meets each loss at its own point, as if nobody were averaging.

    The gradient there may be longer than at the average, where the caller bounded it. So it is
    cut to 1 in the L-`order` norm, unless `order` is 0.
    """

    inner: Annotated[Learner, "inner"]
    order: float
    average: Annotated[Floats, "average"]
    totals: Annotated[Records, "totals"]
    scratch_probe: Row
    scratch_point: Floats

    def dot(self, x: Row) -> float:
        return inner_product(self.average, x)

    def update(self, x: Row, feedback: Feedback) -> None:
        own = feedback.loss.at(self.inner.dot(x))
        length = abs(own.slope) * norm(x.values, self.order) if self.order else 0.0
        self.inner.update(x, linear(own.slope / length) if length > 1.0 else own)
        self.follow_inner()

    def follow_inner(self) -> None:
        totals = self.totals[0]
        totals.points += 1.0
        read_point(self.inner, self.scratch_probe, self.scratch_point)
        for i in range(len(self.average)):
            self.average[i] += (self.scratch_point[i] - self.average[i]) / totals.points


def averaged(inner: Learner, size: int, order: float | None) -> Learner:
    average, totals = np.zeros(size), records(1, points=0.0)
    learner = AveragedLearner(inner, order or 0.0, average, totals, dense_row(1.0), np.zeros(size))
    learner.follow_inner()
    return learner
