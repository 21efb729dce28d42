"""Exponential weights, for losses given as one number for each expert."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ocostream.compiler.arrays import Floats
from ocostream.core.protocols import Learner
from ocostream.core.step_sizes import step_sizes
from ocostream.errors import InputError
from ocostream.learners.hedge import ada_hedge, hedge
from ocostream.recipes import checks
from ocostream.recipes.base import ROUNDING, Recipe
from ocostream.recipes.domains import Simplex


@dataclass(frozen=True)
class _OnSimplex(Recipe):
    visits_every_weight = True

    def plays_in(self, size: int) -> Simplex:
        return Simplex()


@dataclass(frozen=True)
class Hedge(_OnSimplex):
    """Weighs each of K experts by exp(−eta × its total loss), for losses from 0 to 1.

    Without `eta`, round t takes 2√(ln K / t), which needs no horizon.
    """

    eta: float | None = None

    gradient_norm = math.inf

    def __post_init__(self) -> None:
        if self.eta is not None:
            checks.settle(self, eta=checks.positive(self.eta, "eta"))

    def start(self, size: int) -> Learner:
        first = self.eta or 2.0 * math.sqrt(math.log(max(size, 2)))
        return hedge(size, step_sizes(first, shrinks=self.eta is None))

    def check_gradients(self, gradients: Floats) -> None:
        outside = gradients[abs(gradients - 0.5) > 0.5 + ROUNDING]
        if outside.size:
            raise InputError(
                f"Hedge needs losses from 0 to 1, not {outside[0]:.7g}; AdaHedge takes any range"
            )

    def _bound(self, competitor: Floats, horizon: int) -> float:
        log_size = math.log(len(competitor))
        if self.eta is None:
            return math.sqrt(horizon * log_size)
        return log_size / self.eta + self.eta * horizon / 8.0


@dataclass(frozen=True)
class AdaHedge(_OnSimplex):
    """Hedge with no rate, horizon or range of losses to give (de Rooij and others, 2014).

    Its bound grows in proportion to the range of a round's losses, which is the bound's `scale`.
    """

    is_scale_free = True

    def gradient_size(self, gradient: Floats) -> float:
        return float(gradient.max() - gradient.min())

    def start(self, size: int) -> Learner:
        return ada_hedge(size)

    def _bound(self, competitor: Floats, horizon: int) -> float:
        log_size = math.log(len(competitor))
        return math.sqrt(horizon * log_size) + 4.0 / 3.0 * log_size + 2.0
