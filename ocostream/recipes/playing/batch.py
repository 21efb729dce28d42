"""Online to batch: a learner that meets the same loss every round ends up minimising it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ocostream.compiler.arrays import Floats
from ocostream.recipes import checks
from ocostream.recipes.base import Recipe
from ocostream.recipes.bettors import COCOB
from ocostream.recipes.domains import Domain, check_domain
from ocostream.recipes.playing.game import Game
from ocostream.recipes.playing.losses import Convex
from ocostream.recipes.reductions import Averaged, Constrained, Shift

_LEAST_STRIDE = 1e-12


def minimize(
    objective: Callable[[Floats], ArrayLike],
    start: ArrayLike,
    gradient: Callable[[Floats], ArrayLike] | None = None,
    domain: Domain | None = None,
    rounds: int = 4_000,
) -> Floats:
    """Return the least point of a convex function, smooth or not, with no learning rate to give.

    A coin bettor's points are averaged. It starts again from that average in stages, each twice as
    long as the last, so that its first wild bets are forgotten.

    >>> minimize(lambda w: abs(w[0] - 3) + (w[1] + 20) ** 2, [0, 0]).round(2).tolist()
    [3.0, -20.0]
    """
    loss, point = Convex(objective, gradient), checks.vector(start, "start")
    if domain is not None:
        check_domain(domain, "minimize")
        point = domain.project(point)
    stride = 1.0
    for length in _stages(checks.whole(rounds, "rounds")):
        recipe: Recipe = Shift(COCOB(stride), point)
        game = Game(Averaged(Constrained(recipe, domain) if domain else recipe))
        for _ in range(length):
            game.tell(loss)
        stride = max(np.abs(game.ask() - point).max(), _LEAST_STRIDE)
        point = game.ask()
    return point


def _stages(rounds: int) -> list[int]:
    return [rounds] if rounds < 50 else [*_stages(rounds // 2), rounds - rounds // 2]
