"""The one compiled loop: steps that predict and learn, run over rows and models."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ocostream.core.arrays import Floats, Ints
from ocostream.core.cpu import non_negative
from ocostream.core.jit import compiled, kernel
from ocostream.core.limits import LARGEST_LABEL, LARGEST_WEIGHT
from ocostream.core.losses import Objective
from ocostream.core.pinned import Pinned
from ocostream.core.table import KeyTable
from ocostream.features.raw import RawRow, RawRows
from ocostream.recipes.base import Recipe

PREDICT, LEARN = 1, 2
PREDICTION, MARGIN, MEMBERS = 0, 1, 2  # the columns of what is served; MEMBERS starts the rest
LOWER, UPPER = -2, -1  # the ends of an interval, where there is one
CLASS = MARGIN  # among many classes: the likeliest, whose probability is the prediction

FITS_IN_CACHE = 4096  # features


class CompiledModel(Protocol):
    """All that an estimator has learnt, in compiled form."""

    def table(self) -> KeyTable:
        """Return the keys of the features it knows."""

    def size_for(self, raw: RawRow) -> int:
        """Return a size at which it is sure to have room for what this row brings."""

    def step(self, raw: RawRow, action: int, label: float, weight: float, served: Floats) -> None:
        """PREDICT into `served`, LEARN given what `served` holds, or do both in that order."""

    def expect(self, soon: RawRow, later: RawRow, latest: RawRow) -> None:
        """Take the hint that these rows come next."""

    def served_width(self) -> int:
        """Return how many numbers a prediction leaves for learning its row later."""

    def examples(self) -> int:
        """Return how many rows it has learnt."""


class ModelSpec(Protocol):
    """What is needed to start a model at any size."""

    @property
    def objective(self) -> Objective: ...
    @property
    def recipe(self) -> Recipe: ...
    @property
    def max_features(self) -> int: ...
    @property
    def largest_size(self) -> int: ...
    def start(self, size: int) -> CompiledModel: ...


@compiled
class Steps(NamedTuple):
    """Step i applies `action[i]` (PREDICT, LEARN or both) of model `model[i]` to row `row[i]`."""

    row: Ints
    model: Ints
    action: NDArray[np.int8]

    def span(self, start: int, stop: int) -> Steps:
        return Steps(self.row[start:stop], self.model[start:stop], self.action[start:stop])

    def by_model(self, n_models: int) -> Steps:
        """Models are independent, so each may take its steps together, while it is in cache."""
        if n_models <= 1:
            return self
        order = np.argsort(self.model.astype(np.min_scalar_type(n_models)), kind="stable")
        return Steps(self.row[order], self.model[order], self.action[order])


@compiled
class Work(NamedTuple):
    """Steps, and what they read and write. All but `steps` is indexed by row."""

    steps: Steps
    rows: RawRows
    labels: Floats
    weights: Floats
    served: Floats


@kernel
def run_steps(
    models: Pinned[CompiledModel], works: Pinned[Work], start: int, stop: int
) -> tuple[int, int, int]:
    """Run steps until one needs a larger model.

    Return the step reached, the one after the last that brought a new feature (or 0), and the
    size that is needed.
    """
    steps, rows, labels, weights, served = works[0]
    i, settled = start, 0
    while i < stop:
        index = steps.model[i]
        model = models[index]
        known = model.table().size()
        while i < stop and steps.model[i] == index:
            t, action = non_negative(steps.row[non_negative(i)]), int(steps.action[i])
            raw = rows.row(t)
            label = min(max(labels[t], -LARGEST_LABEL), LARGEST_LABEL)
            if not weights[t] > 0.0:
                action &= ~LEARN
            needed = model.size_for(raw) if action & LEARN else 0
            if needed > len(model.table().keys):
                return i, settled, needed
            if known > FITS_IN_CACHE and i + 3 < stop:
                ahead = steps.row[i + 1], steps.row[i + 2], steps.row[i + 3]
                model.expect(rows.row(ahead[0]), rows.row(ahead[1]), rows.row(ahead[2]))
            model.step(raw, action, label, min(weights[t], LARGEST_WEIGHT), served[t])
            i += 1
            if model.table().size() > known:
                known, settled = model.table().size(), i
    return stop, settled, 0


@kernel
def counts_of(models: Pinned[CompiledModel], number: int) -> tuple[int, int, int]:
    """Return how many rows a model has learnt, how many features it knows, and its size."""
    model = models[number]
    return model.examples(), model.table().size(), len(model.table().keys)


def every_row(count: int, action: int) -> Steps:
    """Return the steps that apply one action of the first model to each row in turn."""
    return Steps(np.arange(count), np.zeros(count, np.int64), np.full(count, action, np.int8))


def pin(work: Work) -> Pinned[Work]:
    """Ready work for the loop, which is bound once and so must always get the same types."""
    works = Pinned(work)
    if works.shape != _work_shape():
        raise TypeError("the work has arrays of other types than the loop was compiled for")
    return works


@functools.cache
def _work_shape() -> Hashable:
    return Pinned(blank_work(0)).shape


def blank_work(width: int) -> Work:
    """Return work on one row of up to `width` entries: step 0 predicts, step 1 also learns."""
    firsts = np.zeros(2, np.int64)
    steps = Steps(firsts, firsts, np.array([PREDICT, PREDICT | LEARN], np.int8))
    rows = RawRows(np.zeros(2, np.int64), np.zeros(width, np.int64), np.zeros(width))
    return Work(steps, rows, np.zeros(1), np.ones(1), np.zeros((1, MEMBERS)))
