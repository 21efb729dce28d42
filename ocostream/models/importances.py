"""How much each of the user's columns moves a model's margin."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from ocostream.features import Lexicon, is_category
from ocostream.models.linear.coefficients import slot_weights
from ocostream.models.linear.stage import LinearStage
from ocostream.models.model_set import ModelSet
from ocostream.models.multiclass.stage import ClassStage
from ocostream.models.trees.booster import OFFSET_SHARE, Booster
from ocostream.models.trees.boosters import BoosterStage
from ocostream.models.trees.columns import spans
from ocostream.models.trees.paths import parts_by_column
from ocostream.models.trees.window import WINDOW

_ROWS = 256  # of the window, on which the trees' parts are measured


def importances(models: ModelSet) -> dict[Hashable, float]:
    """Return the standard deviation of each column's part of the margins, as a share of their sum.

    A column's linear part and its part in the trees are taken to be independent.
    """
    base, trees = cast(LinearStage | ClassStage, models.base), models.stages.get("trees")
    with models.writing, models.lock:
        if isinstance(base, ClassStage):
            linear = [base.linear.models[member] for member in base.members(0)]
        else:
            linear = [base.models[0]]
        booster = trees.boosters[0] if isinstance(trees, BoosterStage) else None
        return _shares(linear, booster, models.lexicon)


def _shares(
    linear_models: Sequence[Any], booster: Booster | None, lexicon: Lexicon
) -> dict[Hashable, float]:
    variances: dict[Hashable, float] = defaultdict(float)
    linear_share = 1.0
    if booster is not None:
        linear_share -= booster.has_classes() * (1.0 - OFFSET_SHARE) * booster.trust.level()
        for key, variance in _tree_variances(booster):
            variances[lexicon.column(key)] += variance
    for model in linear_models:
        means: dict[Hashable, float] = defaultdict(float)
        for key, mean, square in _linear_moments(model):
            means[lexicon.column(key)] += linear_share * mean
            variances[lexicon.column(key)] += linear_share**2 * square
        for column, mean in means.items():
            variances[column] -= mean * mean
    sizes = {column: max(variance, 0.0) ** 0.5 for column, variance in variances.items()}
    total = sum(sizes.values()) or 1.0
    return {column: sizes[column] / total for column in sorted(sizes, key=lambda c: -sizes[c])}


def _linear_moments(model: Any) -> Iterator[tuple[int, float, float]]:
    """Yield each feature's key, and the mean and the mean square of its part of the margin."""
    scaler = model.scaler
    count = min(scaler.table.size(), scaler.max_features)
    keys, features = scaler.table.keys[:count], scaler.scales.features[:count]
    weights = slot_weights(model)[features["slot"].astype(int)] * (features["gain"] > 0.0)
    shares = features["seen"] / max(scaler.totals[0].rows, 1.0)
    means = np.where(is_category(keys), weights * shares, 0.0)
    return zip(keys.tolist(), means.tolist(), (weights**2 * shares).tolist(), strict=True)


def _tree_variances(booster: Booster) -> Iterator[tuple[int, float]]:
    """Yield the key of one feature of each column, and the variance of its part of the margins."""
    if not booster.trees():
        return
    filled = min(booster.age(), WINDOW)
    rows = booster.window.values[np.linspace(0, filled - 1, min(_ROWS, filled)).astype(int)]
    parts = booster.output_scale() * parts_by_column(booster.forest, booster.trees(), rows)[0]
    for key, span in spans(booster.columns):
        yield key, float(parts[:, span].sum(axis=1).var(axis=0).sum())
