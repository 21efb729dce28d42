"""Give any mixer the regret bound of its first expert, by following that one when far behind it."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import compiled
from ocostream.core.losses import LINEAR, Feedback
from ocostream.core.protocols import Learner
from ocostream.core.rows import Row

ALLOWANCE = 4.0


@stored("anchored")
@compiled
class AnchoredMixer(NamedTuple):
    """May pay ALLOWANCE × G√t more than the first expert, and past that plays as that one does.

    G is the largest gap between their linearised losses in one round, or 1 in a game. The
    allowance keeps growing, so the mixer soon gets its turn again.
    """

    mixer: Annotated[Learner, "mixer"]
    totals: Annotated[Records, "totals"]

    def dot(self, x: Row) -> float:
        return float(x.values[0]) if self.totals[0].is_behind else self.mixer.dot(x)

    def update(self, x: Row, feedback: Feedback) -> None:
        totals, loss = self.totals[0], feedback.loss
        gap = feedback.slope * (feedback.margin - x.values[0])
        self.mixer.update(x, loss.at(self.mixer.dot(x)) if totals.is_behind else feedback)
        totals.rounds += 1.0
        totals.excess += gap
        totals.largest = max(totals.largest, abs(feedback.slope if loss.kind == LINEAR else gap))
        totals.is_behind = totals.excess > ALLOWANCE * totals.largest * math.sqrt(totals.rounds)


def anchored(mixer: Learner) -> AnchoredMixer:
    return AnchoredMixer(mixer, records(1, rounds=0.0, excess=0.0, largest=0.0, is_behind=0.0))
