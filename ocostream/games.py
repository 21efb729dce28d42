"""Three games on the interval [0, 1] that show why a leader needs a regulariser."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ocostream.compiler.arrays import Floats
from ocostream.errors import InputError
from ocostream.recipes import FTL, FTRL, Box, Game, Linear, Quadratic, Recipe, checks

__all__ = ["Outcome", "play_games"]

MOST_ROUNDS = 100_000


@dataclass(frozen=True)
class Outcome:
    """A game's points, with the regret and the bound on it after each round."""

    name: str
    side: Literal["at least", "at most"]
    formula: str
    points: Floats
    regrets: Floats
    bounds: Floats


def play_games(rounds: int = 1_000) -> list[Outcome]:
    """Play FTL on linear and on quadratic losses, then FTRL on the linear ones.

    >>> [round(float(outcome.regrets[-1]), 5) for outcome in play_games()]
    [499.75, 2.35283, 8.14779]
    """
    if checks.whole(rounds, "rounds") > MOST_ROUNDS:
        raise InputError(f"the games take at most {MOST_ROUNDS:,} rounds, not {rounds:,}")
    t, interval, eta = np.arange(1.0, rounds + 1), Box(0.0, 1.0), 1.0 / math.sqrt(rounds)
    fooled = _play(FTL(interval), _zigzag, rounds)
    curved = _play(FTL(interval), _two_targets, rounds)
    steadied = _play(FTRL(interval, eta=eta), _zigzag, rounds)
    return [
        Outcome("FTL, linear", "at least", "T/2 − 1", *fooled, t / 2.0 - 1.0),
        Outcome("FTL, quadratic", "at most", "1 + ln T", *curved, 1.0 + np.log(t)),
        Outcome("FTRL, linear", "at most", "¾√T", *steadied, np.full(rounds, 0.75 / eta)),
    ]


def _zigzag(t: int) -> Linear:
    """Punish whichever end has done best so far."""
    if t == 1:
        return Linear(0.5)
    return Linear(1.0) if t % 2 else Linear(-1.0, constant=1.0)


def _two_targets(t: int) -> Quadratic:
    return Quadratic(0.0 if t % 2 else 1.0)


def _play(
    recipe: Recipe, loss_of: Callable[[int], Linear | Quadratic], rounds: int
) -> tuple[Floats, Floats]:
    game, points, regrets = Game(recipe), np.empty(rounds), np.empty(rounds)
    for t in range(rounds):
        points[t] = game.ask()[0]
        game.tell(loss_of(t + 1))
        regrets[t] = game.regret()
    return points, regrets
