"""ML-Poly: a convex mix of forecasts, with a rate for each expert that tunes itself.

After Gaillard, Stoltz and van Erven (2014). A row lists the experts present, with their forecasts.
"""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import compiled
from ocostream.core.losses import Feedback, Loss
from ocostream.core.pace import slowed_rate
from ocostream.core.rows import Row

# A forecast this close to the mix differs from it by rounding alone.
_SAME = 1e-12
_QUIET, _PATIENCE = 0.1, 64.0  # a share of the largest regret, and rounds in a row below it
_WILD = 1e3  # times the error of the nearest expert


@stored("ml_poly")
@compiled
class MLPolyMixer(NamedTuple):
    """Weighs expert k by R⁺/(B + V): its regret, over the largest and the summed squared regret.

    Unless `normalised`, the weight is R⁺ alone, which is regret matching.
    """

    discount: float
    linearised: bool
    floored: bool
    guarded: bool
    heals: bool
    normalised: bool
    experts: Annotated[Records, "experts"]
    totals: Annotated[Records, "totals"]

    def dot(self, x: Row) -> float:
        mixed = mass = plain = 0.0
        for k in range(x.size()):
            i, forecast = x.entry(k)
            expert = self.experts[i]
            weight = max(expert.regret, 0.0)
            if self.normalised:
                weight /= self.totals[0].largest + expert.squares + 1e-300
            mixed += weight * forecast
            mass += weight
            plain += forecast
        return mixed / mass if mass > 0.0 else plain / max(x.size(), 1)

    def update(self, x: Row, feedback: Feedback) -> None:
        totals, mix = self.totals[0], feedback.margin
        paid = 0.0 if self.linearised else feedback.loss.value(mix)
        largest, wild = 0.0, self.wild_error(x, feedback.loss)
        for k in range(x.size()):
            i, forecast = x.entry(k)
            if abs(forecast - feedback.loss.label) > wild:
                regret, self.experts[i].regret = 0.0, min(self.experts[i].regret, 0.0)
            elif abs(mix - forecast) <= _SAME * abs(mix):
                regret = 0.0
            elif self.linearised:
                regret = feedback.slope * (mix - forecast)
            else:
                regret = paid - feedback.loss.value(forecast)
            self.experts[i].latest = regret
            largest = max(largest, abs(regret))
        if largest == 0.0:
            return

        guard = 1.0
        if self.guarded and 0.0 < 4.0 * totals.largest < largest * largest:
            guard = 2.0 * math.sqrt(totals.largest) / largest
        kept = 1.0
        if self.heals:  # halving all regrets leaves the weights as they are, but lets them move
            totals.quiet = (totals.quiet + 1.0) * (largest < _QUIET * math.sqrt(totals.largest))
            kept = 0.5 if totals.quiet > _PATIENCE else 1.0
        # A blend needs many delays to tell whether forgetting pays, so until then it is slowed.
        delay, discount = feedback.loss.delay, self.discount
        if delay > 0.0 and discount < 1.0:
            totals.late_rounds += 1.0
            looks = max(totals.late_rounds / delay, 1.0)
            discount = 1.0 - slowed_rate(1.0 - discount, delay / math.sqrt(looks))
        fading, squared_fading = discount * kept, discount * kept * kept
        floor = 0.0 if self.floored else -math.inf
        for k in range(x.size()):
            expert = self.experts[x.entry(k)[0]]
            regret = guard * expert.latest
            expert.regret = max(floor, fading * expert.regret + regret)
            expert.squares = squared_fading * expert.squares + regret * regret
        totals.largest = max(squared_fading * totals.largest, (guard * largest) ** 2)

    def wild_error(self, x: Row, loss: Loss) -> float:
        """Return the error past which an expert loses its weight.

        To the linearised loss, a wild forecast looks good as often as bad.
        """
        if not (self.heals and loss.has_units()):
            return math.inf
        totals, least = self.totals[0], math.inf
        for forecast in x.values:
            least = min(least, abs(forecast - loss.label))
        counted = min(least, 4.0 * totals.least_error) if totals.least_error else 16.0 * least
        totals.least_error += (counted - totals.least_error) / 16.0
        return float(_WILD * max(least, totals.least_error))


def ml_poly(
    size: int,
    discount: float = 1.0,
    *,
    linearised: bool = True,
    floored: bool = False,
    guarded: bool = False,
    heals: bool = False,
    normalised: bool = True,
) -> MLPolyMixer:
    experts = records(size, regret=0.0, squares=0.0, latest=0.0)
    totals = records(1, largest=0.0, quiet=0.0, least_error=0.0, late_rounds=0.0)
    options = bool(linearised), bool(floored), bool(guarded), bool(heals), bool(normalised)
    return MLPolyMixer(float(discount), *options, experts, totals)
