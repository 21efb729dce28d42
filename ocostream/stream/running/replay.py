"""Turn a file's rows, each with its label and the label's time, into what a service would see."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ocostream.arrow.buffers import to_arrow
from ocostream.compiler.arrays import Ints
from ocostream.schema.batch import cells
from ocostream.schema.batch.flat import FlatBatch
from ocostream.schema.batch.records import batch_of
from ocostream.stream.job import Job
from ocostream.stream.results import Foresight
from ocostream.stream.running.file_times import FileTimes, Timed
from ocostream.stream.running.ports import Batch

_log = logging.getLogger(__name__)


class _Labels(NamedTuple):
    """Label messages, in the order of their rows."""

    columns: dict[str, pa.Array]
    times: Ints
    lines: Ints
    numbers: Ints

    def take(self, indices: Ints) -> _Labels:
        columns = {name: column.take(to_arrow(indices)) for name, column in self.columns.items()}
        return _Labels(columns, *(values[indices] for values in self[1:]))

    def followed_by(self, later: _Labels) -> _Labels:
        if len(self.times) == 0:
            return later
        columns = {name: _concat(self.columns[name], new) for name, new in later.columns.items()}
        return _Labels(columns, *map(np.append, self[1:], later[1:]))


def replay_labels(batches: Iterable[Batch], job: Job) -> Iterator[Batch]:
    """Split each row into an event and a label, which comes when the events reach its time.

    Labels still due at the end come then. Without `time` under [labels], nothing is changed.
    """
    if job.labels is None or job.labels.time is None:
        yield from batches
        return
    times = FileTimes(job)
    yield from split_rows(times.read(batches), job)
    log_notes(times)


def log_notes(times: FileTimes) -> None:
    for note in times.notes():
        _log.warning(note)


def split_rows(batches: Iterable[Timed], job: Job) -> Iterator[Batch]:
    due, batch = _Labels({}, *np.empty((3, 0), np.int64)), None
    for batch, flat, reached, times in batches:
        rows, zeros = np.flatnonzero(times != cells.NO_TIME), np.zeros(flat.size, np.int64)
        earliest = np.append(np.zeros(len(due.times), np.int64), rows + 1)
        lines = zeros if batch.lines is None else batch.lines
        numbers = batch.foresight.numbers if batch.foresight else zeros
        columns = {name: flat[name] for name in job.label_columns}
        due = due.followed_by(_Labels(columns, times, lines, numbers).take(rows))
        slots = _first_to_reach(reached, earliest, due.times)
        coming = np.flatnonzero(slots < flat.size)
        coming = coming[np.lexsort((due.times[coming], slots[coming]))]
        yield _interleave(batch, flat, job, due.take(coming), slots[coming])
        due = due.take(np.flatnonzero(slots == flat.size))
    if batch and len(due.times):
        empty = dataclasses.replace(batch.cut(0, 0), unreadable=())
        last = due.take(np.argsort(due.times, kind="stable"))
        yield _interleave(
            empty, FlatBatch(empty.rows, job.selector), job, last, np.zeros_like(last.times)
        )


def _first_to_reach(times: Ints, starts: Ints, goals: Ints) -> Ints:
    """For each goal, the first row from its start with a time as late, or `len(times)`.

    The times need not be in order: this searches the maxima over spans of 1, 2, 4... rows.
    """
    maxima = [np.append(times, cells.NO_TIME)]
    for level in range(len(times).bit_length() - 1):
        shorter, span = maxima[-1], 1 << level
        maxima.append(np.append(np.maximum(shorter[:-span], shorter[span:]), shorter[-span:]))
    rows = starts
    for level in reversed(range(len(maxima))):
        rows = np.minimum(rows + (maxima[level][rows] < goals) * (1 << level), len(times))
    return rows


def _interleave(batch: Batch, flat: FlatBatch, job: Job, labels: _Labels, slots: Ints) -> Batch:
    """Put each label before the event in its slot."""
    sources = np.insert(np.arange(flat.size), slots, flat.size + np.arange(len(slots)))
    is_label = sources >= flat.size
    of_events, of_labels = to_arrow(sources, ~is_label), to_arrow(sources - flat.size, is_label)
    shared = (job.columns.id, job.columns.key, job.columns.time)
    columns = {}
    for name in {**flat.columns, **labels.columns}:
        if name not in labels.columns:
            columns[name] = flat.columns[name].take(of_events)
        elif name in shared:
            columns[name] = _concat(flat[name], labels.columns[name]).take(to_arrow(sources))
        else:
            columns[name] = labels.columns[name].take(of_labels)
    rows = batch_of(columns)
    lines = None if batch.lines is None else np.append(batch.lines, labels.lines)[sources]
    if (known := batch.foresight) and known.targets is not None and known.is_final is not None:
        known = Foresight(
            np.append(known.numbers, labels.numbers)[sources],
            known.targets.take(of_events),
            np.insert(known.is_final, slots, False),
            None if known.is_warm_up is None else np.insert(known.is_warm_up, slots, False),
        )
    return dataclasses.replace(
        batch, rows=rows, is_label=is_label, lines=lines, stamps=None, foresight=known
    )


def _concat(first: pa.Array, second: pa.Array) -> pa.Array:
    if len(second) == 0:
        return first
    if first.type != second.type:
        first, second = first.cast(pa.string()), second.cast(pa.string())
    return pa.concat_arrays([first, second])
