"""Learn one factor on a mixer's margin, since a mix tends to be too timid or too bold."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import compiled
from ocostream.core.losses import LOGISTIC, Feedback
from ocostream.core.pace import slowed_drift
from ocostream.core.protocols import Learner
from ocostream.core.rows import Row
from ocostream.core.vectors import bounded

_VARIANCE, _DRIFT = 0.05, 1e-5


@stored("tempered")
@compiled
class TemperedMixer(NamedTuple):
    """The factor takes Newton steps under the logistic loss, and stays 1 under any other."""

    mixer: Annotated[Learner, "mixer"]
    totals: Annotated[Records, "totals"]

    def dot(self, x: Row) -> float:
        return float(self.totals[0].factor * self.mixer.dot(x))

    def update(self, x: Row, feedback: Feedback) -> None:
        totals = self.totals[0]
        mix = feedback.margin / totals.factor
        if feedback.loss.kind == LOGISTIC:
            totals.variance /= 1.0 + totals.variance * feedback.curvature * mix * mix
            step = bounded(totals.variance * feedback.slope * mix, 0.2)
            totals.factor = min(max(totals.factor - step, 0.25), 4.0)
            # The margin drifts `mix` times as far as the factor does.
            drift = slowed_drift(_DRIFT, feedback.loss.delay * mix)
            totals.variance = min(totals.variance + drift, _VARIANCE)
        self.mixer.update(x, feedback.loss.at(mix))


def tempered(mixer: Learner) -> TemperedMixer:
    return TemperedMixer(mixer, records(1, factor=1.0, variance=_VARIANCE))
