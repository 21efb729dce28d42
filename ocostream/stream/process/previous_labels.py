"""The baseline "previous": the last label that a row's model had learnt when it predicted."""

from __future__ import annotations

import numpy as np

from ocostream.compiler.arrays import Floats, Ints
from ocostream.models.steps import PREDICT, Steps
from ocostream.stream.process.events import Events


def fill_previous_labels(events: Events, steps: Steps, last_labels: Floats) -> Ints:
    """Give each predicted event its baseline, from steps that are grouped by model.

    `last_labels` has each model's, and is brought up to date. Return the models that learnt.
    """
    previous, learning = last_labels[steps.model], events.is_measured(steps)
    models, labels = steps.model[learning], events.labels[steps.row[learning]]
    if len(models):
        latest = learning.cumsum() - learning - 1
        own = (latest >= 0) & (models[latest] == steps.model)
        previous = np.where(own, labels[latest], previous)
        last = np.append(models[1:] != models[:-1], True)
        models = models[last]
        last_labels[models] = labels[last]
    predicting = steps.action & PREDICT > 0
    events.baselines[:, -1][steps.row[predicting]] = previous[predicting]
    return models
