"""Notices the times in a file that the job does not name, and by which it would leak the future."""

from __future__ import annotations

from collections.abc import Iterator

from ocostream.errors import InputError
from ocostream.schema.batch.flat import FlatBatch
from ocostream.stream import Batch, Listener, Outcome, Task
from ocostream.stream.running.time_order import TimeOrder
from ocostream_connectors.advice import column_checks
from ocostream_connectors.advice.first_rows import FirstRows
from ocostream_connectors.advice.late_labels import guess_label_time


def likely_times(rows: FirstRows) -> list[str]:
    """Return the features that hold times, the likeliest to be the event's own first."""
    names = (name for name in rows.features if column_checks.is_any_time(name, rows.sample[name]))
    return column_checks.by_fitness_as_time(rows.sample, names)


def refuse_untimed_entities(rows: FirstRows) -> None:
    """A file has no timestamps to stand in for a time, as Kafka has."""
    if rows.columns.entities and rows.columns.time is None:
        hint = "".join(f"; perhaps it is {name!r}" for name in likely_times(rows)[:1])
        raise InputError(
            "`entities` need to know when each of a file's events happened: "
            f"name that column as `time` under [columns] (--time){hint}"
        )


class UnnamedTimes(Listener):
    """It only advises: such a column may be a date of birth, and not when the row happened."""

    def __init__(self, rows: FirstRows) -> None:
        self._rows, sample, time = rows, rows.sample, rows.columns.time
        self._names = likely_times(rows)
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
        time = rows.columns.time or next(iter(self._names), None)
        if time and not rows.label_time and (late := guess_label_time(rows, time)):
            yield (
                f"column {late!r} comes after {time!r}; if it is when the label became known, the "
                "scores flatter a model that was given each label at once. "
                "`ocostream init` drafts the [labels] section that replays them"
            )
