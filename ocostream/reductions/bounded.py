"""Keep the gradients of a learner that needs it within the unit ball."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import compiled
from ocostream.core.losses import Feedback, Loss
from ocostream.core.protocols import Learner
from ocostream.core.rows import Row


@stored("bounded")
@compiled
class BoundedLearner(NamedTuple):
    """Divides the loss by the largest L2 norm of a gradient so far, once that passes 1.

    That norm fades as 1/t, or one wild row among the first would slow all later learning.
    """

    inner: Annotated[Learner, "inner"]
    totals: Annotated[Records, "totals"]

    def dot(self, x: Row) -> float:
        return self.inner.dot(x)

    def update(self, x: Row, feedback: Feedback) -> None:
        totals, loss = self.totals[0], feedback.loss
        totals.rounds += 1.0
        faded = max(1.0, totals.largest * (1.0 - 1.0 / totals.rounds))
        totals.largest = max(faded, abs(feedback.slope) * math.sqrt(x.squared_norm()))
        scaled = Loss(
            loss.kind, loss.label, loss.weight / totals.largest, loss.quantile, loss.delay
        )
        self.inner.update(x, scaled.at(feedback.margin))


def bounded(inner: Learner) -> BoundedLearner:
    return BoundedLearner(inner, records(1, largest=1.0, rounds=0.0))
