"""What an interval's ends are told of a row. Each is a number near 0, whatever the units."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats, Records, records
from ocostream.compiler.jit import compiled
from ocostream.core.losses import SQUARED, Loss
from ocostream.core.protocols import Learner
from ocostream.core.vectors import bounded
from ocostream.features.raw import RawRow
from ocostream.features.scaler import Scaler, scaler
from ocostream.models.running_unit import RunningUnit, running_unit
from ocostream.recipes.portfolio import Newton

CONTEXT_WIDTH = 8
SIZES = Newton(prior=0.1, drift=1e-5)

_FAR = 4.0  # deviations
_USUAL_SIZE = 0.8  # of a normal number
_FLOOR = 0.5  # under a residual's size, so that an exact prediction has a logarithm
_FEW_ROWS, _SOME_ROWS, _MANY_ROWS = 6.0, 30.0, 1000.0


@stored("intervals.context")
@compiled
class IntervalContext(NamedTuple):
    """`sizes` is a small linear model of the logarithm of a residual's size."""

    scaler: Annotated[Scaler, "scaler"]
    sizes: Annotated[Learner, "sizes"]
    prediction_unit: Annotated[RunningUnit, "prediction_unit"]
    recent: Annotated[Records, "recent"]

    def describe(self, raw: RawRow, prediction: float, out: Floats) -> None:
        recent, unit = self.recent[0], self.prediction_unit.size()
        level = bounded((prediction - recent.prediction) / unit, _FAR) if unit else 0.0
        size = math.exp(bounded(self.sizes.dot(self.scaler.row(raw)), math.log(_FAR)))
        out[0], out[1] = 1.0, 3.0 * (size - 1.0)
        out[2], out[3] = level / 2.0, abs(level) - _USUAL_SIZE
        out[4], out[5] = recent.last / 2.0, (abs(recent.last) - _USUAL_SIZE) / 2.0
        out[6], out[7] = recent.bias, 2.0 * math.log(recent.spread + 0.2)

    def learn(self, raw: RawRow, prediction: float, residual: float, weight: float) -> None:
        """Take in a row, with its residual in units."""
        recent, unit = self.recent[0], self.prediction_unit
        if not self.scaler.totals[0].rows:
            recent.prediction = prediction
        unit.measure(prediction - recent.prediction)
        step = bounded(prediction - recent.prediction, _FAR * unit.size())
        recent.prediction += step / min(unit.totals[0].count + 1.0, _MANY_ROWS)

        recent.last = bounded(residual, _FAR)
        recent.bias += (recent.last - recent.bias) / _FEW_ROWS
        recent.spread += (abs(recent.last) - recent.spread) / _SOME_ROWS

        self.scaler.observe(raw, self.sizes)
        x = self.scaler.row(raw)
        loss = Loss(SQUARED, math.log(abs(recent.last) + _FLOOR), weight, 0.0, 0.0)
        self.sizes.update(x, loss.at(self.sizes.dot(x)))

    def is_sound(self) -> bool:
        return bool(self.recent[0].spread >= 0.0)


def interval_context(size: int, max_features: int) -> IntervalContext:
    return IntervalContext(
        scaler(size, max_features, True, True, _FAR),
        SIZES.start(size),
        running_unit(),
        records(1, prediction=0.0, last=0.0, bias=0.0, spread=_USUAL_SIZE),
    )
