"""Move a learner's origin, where its regret is least, to a point of one's choice."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats
from ocostream.compiler.jit import compiled
from ocostream.core.losses import Feedback, Loss, linear
from ocostream.core.protocols import Learner
from ocostream.core.rows import Row
from ocostream.core.vectors import inner_product


@stored("shift")
@compiled
class ShiftLearner(NamedTuple):
    inner: Annotated[Learner, "inner"]
    offset: Annotated[Floats, "offset"]

    def dot(self, x: Row) -> float:
        return self.inner.dot(x) + inner_product(self.offset, x)

    def update(self, x: Row, feedback: Feedback) -> None:
        loss = feedback.loss
        if loss.has_units():  # the inner learner fits what the offset leaves, curvature and all
            known = inner_product(self.offset, x)
            rest = Loss(loss.kind, loss.label - known, loss.weight, loss.quantile, loss.delay)
            own = Feedback(feedback.slope, feedback.curvature, feedback.margin - known, rest)
        else:
            own = linear(feedback.slope)
        self.inner.update(x, own)
