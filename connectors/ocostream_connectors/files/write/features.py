"""A file of the history features that each row was served.

A model chooses the numbers to remember as it goes, and each key's for itself. So the columns are
known only at the end, and until then the rows wait on disk.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from ocostream.arrow.buffers import to_arrow
from ocostream.errors import InputError
from ocostream.schema.batch.records import MAX_BATCH_CELLS, batch_of
from ocostream.stream import Batch, Outcome, Task
from ocostream_connectors.files.write.outputs import PathLike
from ocostream_connectors.files.write.writers import writing


@contextmanager
def writing_features(path: PathLike, task: Task, unit: str) -> Iterator[FeatureSpool]:
    """Like `writing`. In a job with no `id`, the column `unit` has each row's place in its file."""
    with writing(path) as writer, tempfile.TemporaryFile(dir=Path(path).parent) as file:
        yield (spool := FeatureSpool(file, task, unit))
        for rows in spool.batches():
            writer.write(rows)


class FeatureSpool:
    def __init__(self, file: IO[bytes], task: Task, unit: str) -> None:
        if task.model_set.history is None:
            raise InputError("--features writes the history of entities; name one with --entity")
        self._file, self._unit, self._stage = file, unit, task.model_set.history
        self._roles = [role for role in ("id", "key") if getattr(task.job.columns, role)]
        self._choices: dict[tuple[int, ...], int] = {}
        self._count = 0

    def add(self, batch: Batch, outcome: Outcome) -> None:
        assert outcome.history is not None and outcome.history_numbers is not None
        if not len(outcome.rows):
            return
        ids = {role: outcome.predictions[role] for role in self._roles}
        if "id" not in ids and batch.lines is not None:
            ids = {self._unit: to_arrow(batch.lines[outcome.rows]), **ids}
        found, places = np.unique(outcome.history_numbers, axis=0, return_inverse=True)
        known = [self._choices.setdefault(tuple(c), len(self._choices)) for c in found.tolist()]
        serialized = pa.BufferOutputStream()
        with pa.ipc.new_stream(serialized, (rows := batch_of(ids)).schema) as stream:
            stream.write_batch(rows)
        np.save(self._file, np.frombuffer(serialized.getvalue(), np.uint8))
        np.save(self._file, np.array(known)[places.ravel()])
        np.save(self._file, outcome.history)
        self._count += 1

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield all the rows, with a column for each feature that any of them has."""
        meanings = [self._stage.names_under(choice) for choice in self._choices]
        names = dict.fromkeys(name for same in zip(*meanings, strict=True) for name in same if name)
        numbers = {name: number for number, name in enumerate(names)}
        places = np.array([[numbers.get(name or "", -1) for name in own] for own in meanings])
        size = max(MAX_BATCH_CELLS // max(len(names), 1), 1)
        self._file.seek(0)
        for _ in range(self._count):
            serialized, choices, history = (np.load(self._file) for _ in range(3))
            ids = pa.ipc.open_stream(pa.py_buffer(serialized)).read_next_batch()
            for start in range(0, len(ids), size):
                rows = slice(start, start + size)
                own = ids[rows]
                # The last line takes the features that have no name.
                values = np.full((len(names) + 1, len(own)), np.nan, np.float32)
                values[places[choices[rows]], np.arange(len(own))[:, None]] = history[rows]
                columns = [to_arrow(column, ~np.isnan(column)) for column in values[:-1]]
                yield pa.record_batch([*own.columns, *columns], [*own.schema.names, *names])
