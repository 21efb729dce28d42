"""A recipe is the settings of a learner: a frozen value that nests, and starts a live one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ocostream.core.protocols import Bettors, Learner
from ocostream.learners.cocob import cocob_bettors
from ocostream.reductions.coordinatewise import CoordinatewiseLearner


@dataclass(frozen=True)
class Recipe(ABC):
    """The settings of a learner."""

    @abstractmethod
    def start(self, size: int) -> Learner:
        """Return a new learner of `size` coordinates, whose types do not depend on `size`."""

    @property
    def bounds_gradients(self) -> bool:
        """Whether it relies on gradients of norm at most 1, which estimators then see to."""
        return False


@dataclass(frozen=True)
class Bettor(Recipe):
    """A one-dimensional rule. Used as a learner, it bets on each coordinate apart."""

    @abstractmethod
    def start_bettors(self, count: int) -> Bettors:
        """Return `count` independent bettors."""

    def start(self, size: int) -> Learner:
        return CoordinatewiseLearner(self.start_bettors(size))


@dataclass(frozen=True)
class COCOB(Bettor):
    """Coin betting that needs no bound on the gradients (Orabona and Tommasi, 2017)."""

    epsilon: float = 1.0

    def start_bettors(self, count: int) -> Bettors:
        return cocob_bettors(count, self.epsilon)


@dataclass(frozen=True)
class Coordinatewise(Recipe):
    """A bettor on each coordinate."""

    bettor: Bettor

    def start(self, size: int) -> Learner:
        return self.bettor.start(size)

    @property
    def bounds_gradients(self) -> bool:
        return self.bettor.bounds_gradients
