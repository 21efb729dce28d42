"""Turn a file's rows, each with its label and the label's time, into what a service would see."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ocostream.core.arrays import Ints
from ocostream.features.buffers import to_arrow
from ocostream.stream import cells
from ocostream.stream.job import Job
from ocostream.stream.ports import Batch
from ocostream.stream.roles import Sheet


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
    for batch, sheet, reached in _with_times_reached(batches, str(job.columns.time)):
        fresh, rows = _labels_in(sheet, batch, job, job.labels.time)
        earliest = np.append(np.zeros(len(due.times), np.int64), rows + 1)
        due = due.followed_by(fresh)
        slots = _first_to_reach(reached, earliest, due.times)
        coming = np.flatnonzero(slots < sheet.size)
        coming = coming[np.lexsort((due.times[coming], slots[coming]))]
        yield _interleave(batch, sheet, job, due.take(coming), slots[coming])
        due = due.take(np.flatnonzero(slots == sheet.size))
    if batch and len(due.times):
        lines = None if batch.lines is None else batch.lines[:0]
        empty = Batch(batch.rows.slice(0, 0), shard=batch.shard, lines=lines)
        last = due.take(np.argsort(due.times, kind="stable"))
        yield _interleave(empty, Sheet(empty.rows, None), job, last, np.zeros_like(last.times))


def _with_times_reached(batches: Iterable[Batch], name: str) -> Iterator[tuple[Batch, Sheet, Ints]]:
    """A time is reached only if the next row is as late, so that one wrong time frees no label."""
    held: list[tuple[Batch, Sheet, Ints]] = []

    def release(next_time: Ints) -> Iterator[tuple[Batch, Sheet, Ints]]:
        for batch, sheet, times in held:
            following = np.append(times[1:], next_time)[: len(times)]
            yield (
                batch,
                sheet,
                np.where(following == cells.NO_TIME, times, np.minimum(times, following)),
            )
        held.clear()

    for batch in batches:
        sheet = Sheet(batch.rows, None)
        times = cells.as_times(sheet.readable(name))[0]
        if sheet.size:
            yield from release(times[:1])
        held.append((batch, sheet, times))
    yield from release(np.array([cells.NO_TIME]))


def _labels_in(sheet: Sheet, batch: Batch, job: Job, time: str) -> tuple[_Labels, Ints]:
    # A label whose time is unreadable follows its event at once, for the task to reject.
    times, unreadable = cells.as_times(sheet.readable(time))
    comes = (times != cells.NO_TIME) | unreadable
    for name in {*job.label_columns} - {time}:
        comes &= cells.is_filled(sheet[name])
    lines = np.zeros(sheet.size, np.int64) if batch.lines is None else batch.lines
    rows = np.flatnonzero(comes)
    return _Labels({name: sheet[name] for name in job.label_columns}, times, lines).take(rows), rows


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


def _interleave(batch: Batch, sheet: Sheet, job: Job, labels: _Labels, slots: Ints) -> Batch:
    """Put each label before the event in its slot."""
    sources = np.insert(np.arange(sheet.size), slots, sheet.size + np.arange(len(slots)))
    is_label = sources >= sheet.size
    of_events, of_labels = to_arrow(sources, ~is_label), to_arrow(sources - sheet.size, is_label)
    shared = (job.columns.id, job.columns.key, job.columns.time)
    columns = {}
    for name in {**sheet.columns, **labels.columns}:
        if name not in labels.columns:
            columns[name] = sheet[name].take(of_events)
        elif name in shared:
            columns[name] = _concat(sheet[name], labels.columns[name]).take(to_arrow(sources))
        else:
            columns[name] = labels.columns[name].take(of_labels)
    rows = pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
    lines = None if batch.lines is None else np.append(batch.lines, labels.lines)[sources]
    return dataclasses.replace(batch, rows=rows, is_label=is_label, lines=lines, stamps=None)


def _concat(first: pa.Array, second: pa.Array) -> pa.Array:
    if len(second) == 0:
        return first
    if first.type != second.type:
        first, second = first.cast(pa.string()), second.cast(pa.string())
    return pa.concat_arrays([first, second])
