"""A linear model as people read it: what a change of each feature does to the margin."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from ocostream.features import Lexicon
from ocostream.features.keys import column_key, is_category
from ocostream.features.scales import UNCENTRED
from ocostream.models.linear.model import LinearModel
from ocostream.models.linear.typical import presence_weights, typical_row


class Effect(NamedTuple):
    """What is added to the margin of a typical row."""

    feature: str
    case: Literal["number", "category", "missing"]
    size: float
    """For a number, the rise that has this effect. Otherwise, the share of rows with this case."""
    effect: float


def effects(
    model: LinearModel, lexicon: Lexicon, count: int, texts: Mapping[str, Callable[[float], float]]
) -> list[Effect]:
    """Return the effects that move a model's margin most. A rare one counts for less.

    `texts` gives, for each column of text, the value of one word among so many.
    """
    typical = typical_row(model, lexicon)
    own = slice(min(len(typical.keys), model.scaler.max_features))
    keys, shares, features = (
        typical.keys[own],
        typical.shares[own],
        model.scaler.scales.features[own],
    )
    gains, of_category = features["gain"], np.asarray(is_category(cast(Any, keys)))
    weights = typical.point[features["slot"].astype(int)] * (gains > 0.0)
    weights -= np.where(of_category, typical.means[own], 0.0)
    for column, word_value in texts.items():
        words = typical.sources[own] == column_key(column) | 1
        weights[words] *= word_value(max(shares[words].sum(), 1.0))
    gaps = -presence_weights(model, typical.point)[own]

    def when_present(k: int) -> Effect:
        name = lexicon.name(keys[k])
        if of_category[k]:
            return Effect(name, "category", float(shares[k]), float(weights[k]))
        rise = float(f"{1.0 / gains[k]:.1g}")  # about one deviation
        return Effect(name, "number", rise, float(weights[k] * gains[k] * rise))

    def when_missing(k: int) -> Effect:
        name = lexicon.name(keys[k])
        return Effect(name, "missing", 1.0 - float(shares[k]), float(gaps[k]))

    is_sparse = (features["level"] == UNCENTRED) & ~of_category & (shares < 1.0)
    variances = np.concatenate(
        (weights**2 * shares * (1.0 - shares * is_sparse), gaps**2 * shares * (1.0 - shares))
    )
    ranked = np.argsort(-variances, kind="stable")[:count]
    return [
        when_present(k) if k < len(keys) else when_missing(k - len(keys))
        for k in ranked[variances[ranked] > 0.0].tolist()
    ]
