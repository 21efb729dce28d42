"""How late each label is, and which rows were served too long ago to be learnt as they were."""

from __future__ import annotations

from typing import Any

import numpy as np

from ocostream.compiler.arrays import Floats, Ints
from ocostream.compiler.jit import kernel
from ocostream.compiler.pinned import Pinned
from ocostream.features import take_rows
from ocostream.models.served import Served
from ocostream.models.steps import LEARN, PREDICT, StepBatch, Steps

_OUTGROWN = 8  # times as many rows as the model had learnt when it served one


def with_delays(
    batch: StepBatch[None], served: Served, models: Pinned[Any]
) -> tuple[StepBatch[None], Served, Ints]:
    """Fill in the batch's delays, and have each outdated row predicted again before it is learnt.

    What a far younger model served, as in the first wait, says nothing of today's errors. The
    second prediction goes into a copy of the row, which comes after all the others. The rows
    that were copied are returned too.
    """
    steps, examples = batch.steps, served["examples"]
    learnt = np.zeros(len(models), np.int64)
    _find_delays(models, steps, batch.weights, batch.delays, examples, learnt)
    is_outdated = batch.delays > (_OUTGROWN - 1) * examples[: len(batch.delays)]
    again = np.flatnonzero(is_outdated[steps.row] & (steps.action == LEARN))
    if not len(again):
        return batch, served, again
    row, action, count = steps.row.copy(), steps.action.copy(), len(batch.delays)
    rows = np.append(np.arange(count), row[again])
    row[again], action[again] = np.arange(count, len(rows)), PREDICT | LEARN
    by_row = batch.labels[rows], batch.weights[rows], batch.delays[rows]
    steps = steps._replace(row=row, action=action)
    batch = StepBatch(steps, take_rows(batch.rows, rows), *by_row, None)
    return batch, served.take(rows), rows[count:]


@kernel
def _find_delays(
    models: Pinned[Any], steps: Steps, weights: Floats, delays: Floats, examples: Ints, learnt: Ints
) -> None:
    """Count ahead what each model will have learnt at each step."""
    for i in range(len(steps.row)):
        t, number = steps.row[i], steps.model[i]
        if not learnt[number]:
            learnt[number] = models[number].examples()
        if steps.action[i] & PREDICT:
            examples[t] = learnt[number]
        if steps.action[i] & LEARN and weights[t] > 0.0:
            delays[t] = max(learnt[number] - examples[t], 0)
            learnt[number] += 1
