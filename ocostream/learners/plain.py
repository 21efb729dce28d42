"""A user's own learner, written with whole NumPy vectors, behind the protocols of the rest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats
from ocostream.core.losses import Feedback
from ocostream.core.rows import Row
from ocostream.core.vectors import is_round
from ocostream.errors import InputError


class Player(Protocol):
    def point(self) -> ArrayLike:
        """Return the point to play."""

    def update(self, gradient: Floats) -> None:
        """Learn from a subgradient at that point."""


@stored("plain")
class PlainLearner(NamedTuple):
    """A tuple, so that a growing estimator finds the player's arrays and carries them over."""

    size: int
    player: Annotated[Player, "player"]

    def dot(self, x: Row) -> float:
        return float(_point_of(self.player, self.size)[x.slots] @ x.values)

    def update(self, x: Row, feedback: Feedback) -> None:
        if is_round(x, feedback):
            gradient = np.zeros(self.size)
            gradient[x.slots] = feedback.slope * x.values
            self.player.update(gradient)


class PlainBettors:
    """A one-dimensional player for each coordinate, made when it is first needed."""

    def __init__(self, factory: Callable[[int], Player]) -> None:
        self.factory = factory
        self.players: dict[int, Player] = {}

    def bet(self, i: int) -> float:
        return float(_point_of(self.players[i] if i in self.players else self.factory(1), 1)[0])

    def settle(self, i: int, gradient: float) -> None:
        if i not in self.players:
            self.players[i] = self.factory(1)
        self.players[i].update(np.array([gradient]))


def _point_of(player: Player, size: int) -> Floats:
    point = np.atleast_1d(np.asarray(player.point(), np.float64))
    if point.shape != (size,) or not np.isfinite(point).all():
        raise InputError(
            f"{type(player).__name__}.point() must give {size} finite numbers: {point}"
        )
    return point
