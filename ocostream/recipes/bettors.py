"""Coin betting: learners with no learning rate, whose regret adapts to the competitor's norm."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ocostream.compiler.arrays import Floats
from ocostream.core.protocols import Bettors, Learner
from ocostream.core.vectors import norm
from ocostream.errors import InputError
from ocostream.learners.clipped_cocob import REACH, clipped_cocob_bettors
from ocostream.learners.cocob import cocob_bettors
from ocostream.learners.kt import kt_bettors, vector_kt
from ocostream.learners.ons import ons_bettors
from ocostream.recipes import checks
from ocostream.recipes.base import Recipe
from ocostream.recipes.custom import Custom
from ocostream.reductions.coordinatewise import CoordinatewiseLearner


@dataclass(frozen=True)
class Bettor(Recipe):
    """A rule for one coordinate, with the initial wealth `epsilon`. Given more, it bets on each."""

    epsilon: float = 1.0

    def __post_init__(self) -> None:
        checks.settle(self, epsilon=checks.positive(self.epsilon, "epsilon"))

    @abstractmethod
    def start_bettors(self, count: int) -> Bettors:
        """Return `count` independent bettors."""

    def start(self, size: int) -> Learner:
        return CoordinatewiseLearner(self.start_bettors(size))


@dataclass(frozen=True)
class KT(Bettor):
    """Bets the mean of the past coins as a fraction of its wealth (Orabona and Pál, 2016).

    >>> from ocostream.recipes import play
    >>> play(KT(), [-1, -1, -1, 1, -0.5]).tolist()
    [0.0, 0.5, 1.0, 1.875, 0.25]
    """

    gradient_norm = math.inf

    def start_bettors(self, count: int) -> Bettors:
        return kt_bettors(count, self.epsilon)

    def _bound(self, competitor: Floats, horizon: int) -> float:
        sizes = np.abs(competitor)
        logs = 2.0 * np.log(np.hypot(1.0, math.sqrt(24.0) * horizon * sizes / self.epsilon))
        return float(np.sum(sizes * np.sqrt(horizon * logs) + self.epsilon))


@dataclass(frozen=True)
class ONS(Bettor):
    """Learns its betting fraction by Online Newton Steps (Cutkosky and Orabona, 2018)."""

    gradient_norm = math.inf

    def start_bettors(self, count: int) -> Bettors:
        return ons_bettors(count, self.epsilon)

    def _bound(self, competitor: Floats, horizon: int) -> float:
        # The wealth is at least floor × exp((Σg)²/(8T)), and this bounds that function's conjugate.
        floor = self.epsilon * math.exp(-1.0 / 17.0) * (1.0 + 4.0 * horizon) ** -4.5
        sizes = np.abs(competitor)
        logs = 2.0 * np.log(np.hypot(1.0, 2.0 * math.sqrt(horizon) * sizes / floor))
        return float(np.sum(sizes * np.sqrt(4.0 * horizon * logs) + self.epsilon))


@dataclass(frozen=True)
class COCOB(Bettor):
    """Coin betting that needs no bound on the gradients (Orabona and Tommasi, 2017).

    It has no regret bound, as one gradient larger than those before can cost it any amount.
    """

    def start_bettors(self, count: int) -> Bettors:
        return cocob_bettors(count, self.epsilon)


@dataclass(frozen=True)
class ClippedCOCOB(Bettor):
    """COCOB with a regret bound, which grows in proportion to the largest gradient."""

    is_scale_free = True

    def start_bettors(self, count: int) -> Bettors:
        return clipped_cocob_bettors(count, self.epsilon)

    def reach(self, horizon: int) -> float:
        return REACH * math.sqrt(horizon + 1.0)

    def _bound(self, competitor: Floats, horizon: int) -> float:
        sizes, n = np.abs(competitor), horizon + 1.0
        logs = 2.0 * np.log(np.hypot(1.0, n * sizes / self.epsilon))
        staked = self.epsilon * (1.0 + 2.0 * math.sqrt(horizon * math.log(16.0 * n)))
        hidden = self.reach(horizon) + sizes
        out_of_reach = sizes * np.minimum((sizes / REACH) ** 2 + 1.0, horizon)
        return float(np.sum(sizes * np.sqrt(n * logs) + staked + hidden + out_of_reach))


@dataclass(frozen=True)
class VectorKT(Recipe):
    """KT with a vector of coins and one wealth, for a competitor of small L2 norm."""

    epsilon: float = 1.0

    gradient_norm = 2.0

    def __post_init__(self) -> None:
        checks.settle(self, epsilon=checks.positive(self.epsilon, "epsilon"))

    def start(self, size: int) -> Learner:
        return vector_kt(size, self.epsilon)

    def _bound(self, competitor: Floats, horizon: int) -> float:
        return KT(self.epsilon).regret_bound(norm(competitor, 2.0), horizon)


@dataclass(frozen=True)
class Coordinatewise(Recipe):
    """A bettor on each coordinate, for a competitor of small L1 norm.

    Each has the bettor's `epsilon` or, if `spread`, an equal share of it.
    """

    bettor: Bettor | Custom
    spread: bool = False

    visits_every_weight = False

    def __post_init__(self) -> None:
        if not isinstance(self.bettor, Bettor | Custom):
            raise InputError(f"Coordinatewise needs a bettor or Custom, not {self.bettor!r}")
        if self.spread and isinstance(self.bettor, Custom):
            raise InputError("a Custom learner has no epsilon to spread")

    def start(self, size: int) -> Learner:
        return CoordinatewiseLearner(self._each_of(size).start_bettors(size))

    @property
    def gradient_norm(self) -> float | None:
        return math.inf if self.bettor.bounds_gradients else None

    def _bound(self, competitor: Floats, horizon: int) -> float:
        return self._each_of(len(competitor)).regret_bound(competitor, horizon)

    @property
    def is_scale_free(self) -> bool:
        return self.bettor.is_scale_free

    def reach(self, horizon: int) -> float:
        return self.bettor.reach(horizon)

    def _each_of(self, size: int) -> Bettor | Custom:
        if self.spread and isinstance(self.bettor, Bettor):
            return type(self.bettor)(self.bettor.epsilon / size)
        return self.bettor
