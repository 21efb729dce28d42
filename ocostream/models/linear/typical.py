"""A linear model's typical row, from which the part of each column is measured.

A column that most rows have is typically at its mean: for categories, the mean of their weights
by how often each comes. A rarer column, or a bag of words, is typically absent.
"""

from __future__ import annotations

from typing import Any, NamedTuple, cast

import numpy as np

from ocostream.compiler.arrays import Floats, Ints
from ocostream.compiler.jit import kernel
from ocostream.compiler.pinned import Pinned
from ocostream.core.table import ABSENT
from ocostream.features import Lexicon
from ocostream.features.keys import is_category
from ocostream.features.lexicon import Sources
from ocostream.features.scales import INTERCEPT
from ocostream.models.linear.coefficients import slot_weights
from ocostream.models.linear.model import LinearModel

_FEWEST_ROWS = 32  # over which a share is taken, or each new word would seem usual


class TypicalRow(NamedTuple):
    """All but `point` and `margin` is by feature, in the order of the model's table."""

    point: Floats
    """The learner's weights by slot, in the labels' units."""
    keys: Ints
    sources: Ints
    """A number's own key or, for a category, one that stands for its column."""
    shares: Floats
    """Of the rows since the feature's column came, those that had the feature."""
    means: Floats
    """What the feature's whole column adds to the margin."""
    usual: Ints
    """One feature of each column that is not absent."""
    margin: float


def typical_row(model: LinearModel, lexicon: Lexicon) -> TypicalRow:
    scaler, point = model.scaler, slot_weights(model)
    keys, rows = scaler.table.keys[: scaler.table.size()], scaler.totals[0].rows
    features, histories = (
        array[: len(keys)] for array in (scaler.scales.features, scaler.scales.histories)
    )
    sources = keys.copy()
    _find_columns(lexicon.sources(), sources)
    _, firsts, columns = np.unique(sources, return_index=True, return_inverse=True)
    ages = np.maximum(rows - histories["born"][firsts], min(rows, _FEWEST_ROWS))
    shares = features["seen"] / ages[columns]

    evidence = np.maximum(features["seen"] - histories["forgotten"], 1.0)
    values = np.where(is_category(cast(Any, keys)), 1.0, features["total"] / evidence)
    parts = point[features["slot"].astype(int)] * values + presence_weights(model, point)
    counts = np.bincount(columns, features["seen"], len(ages))
    is_usual = (2 * counts > ages) & (counts <= ages) & (firsts < scaler.max_features)
    means = np.bincount(columns, shares * parts, len(ages)) * is_usual
    margin = model.offset() + point[INTERCEPT] + means.sum()
    usual = firsts[is_usual]
    return TypicalRow(point, keys, sources, shares, means[columns], usual, float(margin))


def presence_weights(model: LinearModel, point: Floats) -> Floats:
    """Return what each feature adds by being present at all, as a number with gaps does."""
    levels = model.scaler.scales.features["level"][: model.scaler.table.size()].astype(int)
    return np.where(levels > INTERCEPT, point[np.maximum(levels, 0)], 0.0)


@kernel
def _find_columns(sources: Pinned[Sources], keys: Ints) -> None:
    """Give all the categories of a column one key, which no number has."""
    table, columns = sources[0]
    for k in range(len(keys)):
        position = table.find(keys[k]) if is_category(keys[k]) else ABSENT
        if position != ABSENT:
            keys[k] = columns[position] | 1
