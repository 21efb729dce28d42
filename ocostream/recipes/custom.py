"""A user's own learner, as a recipe."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ocostream.core.protocols import Bettors, Learner
from ocostream.errors import InputError
from ocostream.learners.plain import PlainBettors, PlainLearner, Player
from ocostream.recipes.base import Recipe
from ocostream.recipes.domains import Domain, check_domain


@dataclass(frozen=True)
class Custom(Recipe):
    """A plain Python learner: `factory(size)` gives an object with `point()` and `update(g)`.

    Name the `domain` that it stays in, if it is to learn a direction or mix experts. If `bounded`,
    it is given only gradients of L2 norm at most 1. A nest that holds one runs interpreted.

    >>> import numpy as np
    >>> from ocostream.recipes import Shift, play
    >>> class Descent:
    ...     def __init__(self, size):
    ...         self.w = np.zeros(size)
    ...     def point(self):
    ...         return self.w
    ...     def update(self, gradient):
    ...         self.w -= 0.5 * gradient
    >>> play(Shift(Custom(Descent), 10.0), [[1.0], [1.0], [1.0]]).tolist()
    [[10.0], [9.5], [9.0]]
    """

    factory: Callable[[int], Player]
    domain: Domain | None = None
    bounded: bool = False

    def __post_init__(self) -> None:
        if not callable(self.factory):
            raise InputError(
                f"Custom needs a class or a function of the size, not {self.factory!r}"
            )
        if self.domain is not None:
            check_domain(self.domain, "Custom")

    def start(self, size: int) -> Learner:
        return PlainLearner(size, self._player(size))

    def start_bettors(self, count: int) -> Bettors:
        """Return `count` independent learners of one coordinate."""
        return PlainBettors(self._player)

    @property
    def gradient_norm(self) -> float | None:
        return 2.0 if self.bounded else None

    def plays_in(self, size: int) -> Domain | None:
        return self.domain

    def _player(self, size: int) -> Player:
        player = self.factory(size)
        if not all(callable(getattr(player, method, None)) for method in ("point", "update")):
            raise InputError(f"{type(player).__name__} needs the methods point() and update(g)")
        return player
