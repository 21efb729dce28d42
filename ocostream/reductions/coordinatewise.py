"""A one-dimensional learner on each coordinate. The regret is the sum of theirs."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.core.jit import compiled
from ocostream.core.lanes import any_of, total
from ocostream.core.losses import Feedback
from ocostream.core.protocols import Bettors, turns
from ocostream.core.rows import Row


@stored("coordinatewise")
@compiled
class CoordinatewiseLearner(NamedTuple):
    bettors: Annotated[Bettors, "bettors"]

    def dot(self, x: Row) -> float:
        margin = 0.0
        for k in turns(self.bettors, x.size()):
            i, value = x.entry(k)
            margin += self.bettors.bet(i) * value
        return total(margin)

    def update(self, x: Row, feedback: Feedback) -> None:
        for k in turns(self.bettors, x.size()):
            i, value = x.entry(k)
            gradient = feedback.slope * value
            if any_of(gradient != 0.0):
                self.bettors.settle(i, gradient)
