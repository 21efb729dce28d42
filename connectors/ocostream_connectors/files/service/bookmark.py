"""How far a service has come through its input, and proof that the input is still the same."""

from __future__ import annotations

import dataclasses
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from ocostream.arrow.buffers import to_arrow
from ocostream.errors import InputError
from ocostream.stream import Batch, Job
from ocostream_connectors.files.read.folders import files_at
from ocostream_connectors.files.read.inputs import naming_the_file
from ocostream_connectors.files.service.outbox import START_AGAIN, Receipt
from ocostream_connectors.files.settings import STANDARD_INPUT, FileSettings


class Digest(msgspec.Struct, frozen=True):
    size: int
    checksum: int


class Bookmark(msgspec.Struct):
    """What a file service stores beside its task."""

    reading: dict[str, str | bool | int | None] = {}
    files: list[Digest] = []
    line: int = 0
    receipts: dict[str, Receipt] = {}
    path: str = ""
    """Of the input, from the state folder."""

    def is_of(self, settings: FileSettings) -> bool:
        """Whether the input is the one read so far: in the same place, or beginning the same."""
        if not self.files or self.path == os.path.relpath(settings.path, settings.state):
            return True
        if not Path(settings.path).exists():
            return not self.path
        return any(_digest(p, self.files[0].size) == self.files[0] for p in files_at(settings.path))

    def open_at(self, settings: FileSettings, job: Job, unfinished: Path | None) -> None:
        """Refuse an input that is not the one read so far, and remember this one."""
        if settings.path == STANDARD_INPUT or Path(settings.path).is_fifo():
            raise InputError(
                "a pipe cannot be read again after a restart; write it to a file and serve that, "
                "or leave out `state`, and lose the model at each stop"
            )
        reading = settings.dialect
        # Replayed labels come between the rows, so these decide what a position means.
        label_time = job.labels.time if job.labels else None
        reading |= {"labels.time": label_time, "columns.time": label_time and job.columns.time}
        for name, value in self.reading.items():
            if reading.get(name) != value:
                raise InputError(
                    f"`{name}` was {value!r} in the last run; change it back, {START_AGAIN}"
                )
        with naming_the_file(settings.path):
            paths = [path for path in files_at(settings.path) if path != unfinished]
            files = list(map(_digest, paths))
            if self.files and files != self.files:
                *whole, last = self.files
                grown = len(paths) > len(whole) and files[: len(whole)] == whole
                if not (grown and _digest(paths[len(whole)], last.size) == last):
                    raise InputError(f"it changed since the last run; put it back, {START_AGAIN}")
                if label_time:
                    raise InputError(
                        "it grew since the last run, which replayed its late labels; "
                        f"put it back, {START_AGAIN}"
                    )
        self.reading, self.files = reading, files
        self.path = os.path.relpath(settings.path, settings.state)

    def advance(self, batch: Batch) -> None:
        assert batch.lines is not None
        unreadable = (reject.row for reject in batch.unreadable)
        self.line = max(self.line, int(batch.lines.max(initial=0)), *unreadable)


def after(batches: Iterable[Batch], line: int, messages: int) -> Iterator[Batch]:
    """Yield the events after `line`, and the late labels after the first `messages` in all."""
    for batch in batches:
        assert batch.lines is not None
        is_new, is_label = batch.lines > line, batch.is_label
        if is_label is not None:
            is_new |= is_label & (np.arange(len(is_label)) >= messages)
            is_label = is_label[is_new]
        messages -= len(is_new)
        yield dataclasses.replace(
            batch,
            rows=batch.rows if is_new.all() else batch.rows.filter(to_arrow(is_new)),
            lines=batch.lines[is_new],
            is_label=is_label,
            unreadable=[reject for reject in batch.unreadable if reject.row > line],
        )


def _digest(path: Path, most: int = 2**63) -> Digest:
    size = checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(min(most - size, 2**20)):
            size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
    return Digest(size, checksum)
