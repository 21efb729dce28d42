"""Notices a file that is sorted by its target, on which a backtest's figures mean nothing."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ocostream.arrow.columns import plain
from ocostream.schema.batch import cells
from ocostream.schema.batch.flat import flatten
from ocostream.stream import Batch, Listener, Outcome, Task

_FEWEST = 10  # rows on either side of the first change, or the order may be chance


class LabelOrder(Listener):
    """Classes are numbered as they are met, so those that come in blocks only ever rise."""

    def __init__(self) -> None:
        self._classes: dict[object, int] = {}
        self._last = np.zeros(0)
        self._rises = self._falls = False
        self._before = self._after = 0

    def on_batch(self, task: Task, batch: Batch, outcome: Outcome, seconds: float) -> None:
        if self._rises and self._falls:
            return
        column = flatten(batch.rows, task.job.selector).get(task.job.columns.target)
        if column is None:
            return
        if task.job.has_classes or task.job.model.kind == "multiclass":
            known, values = self._classes, plain(column).drop_null().to_pylist()
            labels = np.array([known.setdefault(value, len(known)) for value in values], float)
        else:
            labels = cells.as_numbers(plain(column))[0]
        labels = np.append(self._last, labels[np.isfinite(labels)])
        steps, self._last = np.diff(labels), labels[-1:]
        changed = np.logical_or.accumulate(steps != 0) | (self._rises or self._falls)
        self._before += int((~changed).sum())
        self._after += int(changed.sum())
        self._rises |= bool((steps > 0).any())
        self._falls |= bool((steps < 0).any())

    def notes(self, task: Task) -> Iterator[str]:
        is_evident = self._after >= _FEWEST and (self._before >= _FEWEST or not self._classes)
        if self._rises != self._falls and is_evident:
            yield (
                f"the file is sorted by its target {task.job.columns.target!r}, so the scores "
                "flatter a model that has learnt little but the last rows' label; put the rows in "
                "the order they happened, and shuffle them only if they have no order in time"
            )
