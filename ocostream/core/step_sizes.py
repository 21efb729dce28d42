"""The size of a learner's step in each round."""

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import compiled


@stored("step_sizes")
@compiled
class StepSizes(NamedTuple):
    """A constant step, or one that shrinks as 1/√t."""

    first_step: float
    shrinks: bool
    totals: Annotated[Records, "totals"]

    def step(self) -> float:
        return self.first_step / math.sqrt(self.totals[0].rounds + 1.0 if self.shrinks else 1.0)

    def count_round(self) -> None:
        self.totals[0].rounds += 1.0


def step_sizes(first_step: float, shrinks: bool = False) -> StepSizes:
    return StepSizes(float(first_step), shrinks, records(1, rounds=0.0))
