"""Add two learners' points, and get the smaller of their regrets (Cutkosky, 2019)."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.jit import compiled
from ocostream.core.losses import Feedback, linear
from ocostream.core.protocols import Learner
from ocostream.core.rows import Row


@stored("sum")
@compiled
class SumLearner(NamedTuple):
    first: Annotated[Learner, "first"]
    second: Annotated[Learner, "second"]

    def dot(self, x: Row) -> float:
        return self.first.dot(x) + self.second.dot(x)

    def update(self, x: Row, feedback: Feedback) -> None:
        self.first.update(x, linear(feedback.slope))
        self.second.update(x, linear(feedback.slope))
