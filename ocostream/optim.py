"""Coin betting as a `river.optim` optimiser, so that river's own models need no learning rate."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from river import optim

from ocostream.compiler.arrays import Floats, Ints
from ocostream.compiler.jit import kernel
from ocostream.core.growth import carry_over
from ocostream.core.protocols import Bettors
from ocostream.errors import InputError
from ocostream.recipes import COCOB, checks

__all__ = ["CoinBetting"]


class CoinBetting(optim.base.Optimizer):
    """Moves each weight by the bets of a COCOB bettor of its own, from wherever it started.

    Parameters
    ----------
    epsilon
        Each bettor's initial wealth. A weight's first move is half of it.

    Examples
    --------
    >>> from river import datasets, evaluate, linear_model, metrics, preprocessing
    >>> model = preprocessing.StandardScaler() | linear_model.LogisticRegression(CoinBetting())
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.LogLoss()).get() < 0.3
    True
    """

    def __init__(self, epsilon: float = 1.0) -> None:
        self.epsilon = epsilon
        self.n_iterations = 0
        self._bettors = COCOB(epsilon).start_bettors(0)
        self._capacity = self._used = 0
        self._slots: dict[Hashable, range] = {}
        # A factorisation machine steps many arrays with one optimiser, and names none of them.
        self._arrays: dict[int, tuple[Floats, range]] = {}

    @property
    def learning_rate(self) -> float:
        raise InputError("CoinBetting has no learning rate, which river's l1 needs; use l2")

    @property
    def _mutable_attributes(self) -> set[str]:
        return set()

    def step(self, w: Any, g: Any) -> Any:
        """Update the weights in place: an array, or a mapping to numbers or to arrays."""
        if isinstance(w, np.ndarray):
            gradient = g if isinstance(g, np.ndarray) else [g.get(i, 0.0) for i in range(len(w))]
            self._step_array(w, checks.vector(np.ravel(gradient), "the gradient", w.size))
        elif gradient_of := dict(g.items()):
            self._step_mapping(w, gradient_of)
        self.n_iterations += 1
        return w

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._arrays = {id(array): (array, slots) for array, slots in self._arrays.values()}

    def __repr__(self) -> str:
        return f"CoinBetting(epsilon={self.epsilon})"

    def _step_array(self, w: Floats, gradient: Floats) -> None:
        if id(w) not in self._arrays:
            self._arrays[id(w)] = w, self._reserve(w.size)
        moves = np.zeros(w.shape)
        _settle(self._bettors, np.array(self._arrays[id(w)][1]), gradient, moves.ravel())
        w += moves

    def _step_mapping(self, w: Any, g: dict[Hashable, Any]) -> None:
        gradients = checks.finite(list(g.values()), "the gradient")
        for key in g:
            if key not in self._slots:
                self._slots[key] = self._reserve(gradients[0].size)
        slots = np.array([slot for key in g for slot in self._slots[key]])
        if len(slots) != gradients.size:
            raise InputError("the gradient of a weight has changed its shape")
        moves = np.zeros_like(gradients)
        _settle(self._bettors, slots, gradients.ravel(), moves.ravel())
        for key, move in zip(g, moves.tolist(), strict=True):
            w[key] += move

    def _reserve(self, count: int) -> range:
        self._used += count
        if self._used > self._capacity:
            self._capacity = 2 * self._used
            larger = COCOB(self.epsilon).start_bettors(self._capacity)
            self._bettors = carry_over(self._bettors, larger)
        return range(self._used - count, self._used)


@kernel
def _settle(bettors: Bettors, slots: Ints, gradients: Floats, moves: Floats) -> None:
    for k in range(len(slots)):
        if gradients[k] != 0.0:
            before = bettors.bet(slots[k])
            bettors.settle(slots[k], gradients[k])
            moves[k] = bettors.bet(slots[k]) - before
