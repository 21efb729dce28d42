"""The explanation of one row, under any kind of model."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ocostream.features import Encoded
from ocostream.models.explanations.contributions import Contributions, one_margin
from ocostream.models.model_set import ModelSet
from ocostream.models.targets import Target


def explain_row(
    models: ModelSet,
    number: int,
    row: Encoded,
    target: Target,
    source: Callable[[Any], Hashable] | None,
    label: int | None = None,
) -> Contributions:
    """Return the contributions to the margin that one model of a set gives a row.

    Among many classes, that is the log probability of `label`, or of the likeliest class.
    `source` gives the user's column for each derived one.
    """
    found = one_margin([], [], 0.0)
    with models.lock:
        served = models.score(row, [models.keys[number]], np.zeros(1, np.int64))
        for stage in models.stages.values():
            found = stage.explain(number, row, found)
    if target.has_many_classes:
        logs = served["log_probabilities"][0]
        label = int(logs.argmax()) if label is None else label
        if np.isfinite(logs[label]):  # or it has met no class
            found = found.only(label).adding_up_to(logs[label])
    else:
        found = found.adding_up_to(served["margin"][0] + target.decision.margin_offset)
    return found.merged(source) if source else found
