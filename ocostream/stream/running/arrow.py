"""The runner over Arrow data, for use from Python."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ocostream.errors import InputError
from ocostream.schema.batch.flat import flatten
from ocostream.schema.names import DELETED
from ocostream.spelling import did_you_mean
from ocostream.stream.job import Job
from ocostream.stream.results import Outcome
from ocostream.stream.running.backtest import backtest_messages
from ocostream.stream.running.ports import Assigned, Batch, CallbackSink, Listener
from ocostream.stream.running.runner import run
from ocostream.stream.task import Task

_MOST_ROWS = 1 << 15


def run_arrow(
    data: Any,
    job: Job | Task,
    *,
    on_outcome: Callable[[Outcome], object] | None = None,
    listeners: Sequence[Listener] = (),
) -> Task:
    """Run a job, or carry a task on, over `data`. Return the task, with its models and its meter.

    `data` is a record batch reader, an iterable of record batches, or anything that exports an
    Arrow stream, such as a table or a frame. Labels with a time of their own come at that time.
    `on_outcome` is given each batch's predictions and rejects.
    """
    task = job if isinstance(job, Task) else Task(job)
    batches = backtest_messages(_batches(data, task.job), task)
    run(itertools.chain([Assigned(task, CallbackSink(on_outcome))], batches), listeners)
    return task


def _batches(data: Any, job: Job) -> Iterator[Batch]:
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pa.RecordBatchReader):
        data = pa.RecordBatchReader.from_stream(data)
    for number, rows in enumerate(data):
        if not isinstance(rows, pa.RecordBatch):
            raise InputError(f"expected Arrow record batches, and found a {type(rows).__name__}")
        if number == 0:
            _check_columns(rows[:_MOST_ROWS], job)
        for start in range(0, rows.num_rows, _MOST_ROWS):
            yield Batch(rows.slice(start, _MOST_ROWS))


def _check_columns(rows: pa.RecordBatch, job: Job) -> None:
    """A misspelt role would leave its column among the features, or nothing to learn from."""
    names = flatten(rows, job.selector).keys()
    if names == {DELETED}:
        return
    for name in job.selector.absent(names):
        raise InputError(f"the data has no column {name!r}{did_you_mean(name, names)}")
