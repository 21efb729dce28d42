"""Turn a file's rows, each with its label and the label's time, into what a service would see."""

from __future__ import annotations

import dataclasses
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
from ocostream.stream.running.ports import Batch

_Timed = tuple[Batch, FlatBatch, Ints]


class _Labels(NamedTuple):
    """Label messages, in the order of their rows."""

    columns: dict[str, pa.Array]
    times: Ints
    lines: Ints

    def take(self, indices: Ints) -> _Labels:
        columns = {name: column.take(to_arrow(indices)) for name, column in self.columns.items()}
        return _Labels(columns, self.times[indices], self.lines[indices])

    def followed_by(self, later: _Labels) -> _Labels:
        if len(self.times) == 0:
            return later
        columns = {name: _concat(self.columns[name], new) for name, new in later.columns.items()}
        return _Labels(
            columns, np.append(self.times, later.times), np.append(self.lines, later.lines)
        )


def replay_labels(batches: Iterable[Batch], job: Job) -> Iterator[Batch]:
    """Split each row into an event and a label, which comes when the events reach its time.

    The label of a row with no label time never comes. Labels still due at the end come then.
    Without `time` under [labels], the batches pass unchanged.
    """
    if job.labels is None or job.labels.time is None:
        yield from batches
        return
    due = _Labels({}, np.empty(0, np.int64), np.empty(0, np.int64))
    batch = None
    for batch, flat, reached in _with_times_reached(batches, job):
        fresh, rows = _labels_in(flat, batch, job, job.labels.time)
        earliest = np.append(np.zeros(len(due.times), np.int64), rows + 1)
        due = due.followed_by(fresh)
        slots = _first_to_reach(reached, earliest, due.times)
        coming = np.flatnonzero(slots < flat.size)
        coming = coming[np.lexsort((due.times[coming], slots[coming]))]
        yield _interleave(batch, flat, job, due.take(coming), slots[coming])
        due = due.take(np.flatnonzero(slots == flat.size))
    if batch and len(due.times):
        lines = None if batch.lines is None else batch.lines[:0]
        empty = Batch(batch.rows.slice(0, 0), shard=batch.shard, lines=lines)
        last = due.take(np.argsort(due.times, kind="stable"))
        yield _interleave(
            empty, FlatBatch(empty.rows, job.selector), job, last, np.zeros_like(last.times)
        )


def _with_times_reached(batches: Iterable[Batch], job: Job) -> Iterator[_Timed]:
    """A time is reached only if the next row is as late, so that one wrong time frees no label."""
    held: list[_Timed] = []

    def release(next_time: Ints) -> Iterator[_Timed]:
        for batch, flat, times in held:
            following = np.append(times[1:], next_time)[: len(times)]
            yield (
                batch,
                flat,
                np.where(following == cells.NO_TIME, times, np.minimum(times, following)),
            )
        held.clear()

    for batch in batches:
        flat = FlatBatch(batch.rows, job.selector)
        times = flat.times(str(job.columns.time))[0]
        if flat.size:
            yield from release(times[:1])
        held.append((batch, flat, times))
    yield from release(np.array([cells.NO_TIME]))


def _labels_in(flat: FlatBatch, batch: Batch, job: Job, time: str) -> tuple[_Labels, Ints]:
    # A label whose time is unreadable follows its event at once, for the task to reject.
    times, unreadable = flat.times(time)
    comes = (times != cells.NO_TIME) | unreadable
    for name in {*job.label_columns} - {time}:
        comes &= cells.is_filled(flat[name])
    lines = np.zeros(flat.size, np.int64) if batch.lines is None else batch.lines
    rows = np.flatnonzero(comes)
    return _Labels({name: flat[name] for name in job.label_columns}, times, lines).take(rows), rows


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
    return dataclasses.replace(batch, rows=rows, is_label=is_label, lines=lines, stamps=None)


def _concat(first: pa.Array, second: pa.Array) -> pa.Array:
    if len(second) == 0:
        return first
    if first.type != second.type:
        first, second = first.cast(pa.string()), second.cast(pa.string())
    return pa.concat_arrays([first, second])
