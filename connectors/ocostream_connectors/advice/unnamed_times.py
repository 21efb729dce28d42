"""Notices the times in a file that the job does not name, and by which it would leak the future."""

from __future__ import annotations

from collections.abc import Iterator

from ocostream.schema.batch.flat import FlatBatch
from ocostream.stream import Batch, Listener, Outcome, Task
from ocostream.stream.running.time_order import TimeOrder
from ocostream_connectors.advice import column_checks
from ocostream_connectors.advice.first_rows import FirstRows
from ocostream_connectors.advice.late_labels import guess_label_time


class UnnamedTimes(Listener):
    """It only advises: such a column may be a date of birth, and not when the row happened."""

    def __init__(self, rows: FirstRows) -> None:
        self._rows, sample, time = rows, rows.sample, rows.columns.time
        self._names = [
            name for name in rows.features if column_checks.is_any_time(name, sample[name])
        ]
        runs = (name for name in self._names if column_checks.is_in_runs(sample[name]))
        self._orders = {name: TimeOrder() for name in runs if time is None}

    def on_batch(self, task: Task, batch: Batch, outcome: Outcome, seconds: float) -> None:
        if self._orders:
            flat = FlatBatch(batch.rows, task.job.selector)
            for name, order in self._orders.items():
                order.add(flat.times(name)[0])

    def notes(self) -> Iterator[str]:
        rows = self._rows
        if self._orders and all(order.is_broken for order in self._orders.values()):
            yield (
                f"the rows are not in order of the time {next(iter(self._orders))!r}; if that is "
                "when they happened, the model has seen their future and the scores flatter it. "
                "Sort the file by it, oldest first"
            )
        times = column_checks.by_fitness_as_time(rows.sample, self._names)
        time = rows.columns.time or next(iter(times), None)
        if time and not rows.label_time and (late := guess_label_time(rows, time)):
            yield (
                f"column {late!r} comes after {time!r}; if it is when the label became known, the "
                "scores flatter a model that was given each label at once. "
                "`ocostream init` drafts the [labels] section that replays them"
            )
