"""Parquet and Arrow IPC, whose columns come with their types."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ocostream.errors import InputError
from ocostream.schema.batch.flat import flatten, is_flat
from ocostream.schema.batch.records import MAX_BATCH_CELLS
from ocostream.spelling import listing
from ocostream_connectors.files.read.column_names import ColumnNames, FileRows
from ocostream_connectors.files.read.folders import files_at, left_out_of
from ocostream_connectors.files.read.inputs import Input

_MOST_ROWS = 2**16
_MOST_BYTES = 2**25
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Columnar:
    """The rows of one file or folder. Their lines are row numbers, from 1."""

    def __init__(self, names: ColumnNames) -> None:
        self._names = names
        self._rows = 0
        self.fraction: float | None = None
        self.unfinished_file: Path | None = None

    def folder(self, path: str, may_grow: bool) -> Iterator[FileRows]:
        files = files_at(path)
        if may_grow:
            try:
                _row_count(files[-1])
            except InputError:  # Parquet's index is written last
                self.unfinished_file = files.pop()
        if others := [file.name for file in left_out_of(path)]:
            self._names.notes[path] = f"files that are no Parquet are left out: {listing(others)}"
        total = sum(map(_row_count, files))
        for file in files:
            folders = file.parent.relative_to(path).parts
            pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
            partition = {unquote(name): unquote(value) for name, value in pairs}
            yield from self._parquet(file, partition, total)

    def parquet(self, source: Input, cleanup: ExitStack) -> Iterator[FileRows]:
        return self._parquet(_seekable(source, cleanup), {}, None)

    def arrow(self, source: Input, cleanup: ExitStack) -> Iterator[FileRows]:
        if source.bytes.peek(6).startswith(b"ARROW1"):
            file = pa.ipc.open_file(_seekable(source, cleanup))
            batches = map(file.get_batch, range(file.num_record_batches))
        else:
            file = batches = pa.ipc.open_stream(source.bytes)
        wanted = self._choose(file.schema, {})
        for batch in batches:
            batch.validate(full=True)
            size = _batch_rows(len(wanted), batch.get_total_buffer_size(), batch.num_rows)
            for start in range(0, batch.num_rows, size):
                yield self._rows_of(batch.select(wanted).slice(start, size), {})

    def _parquet(
        self, source: Path | IO[bytes], partition: dict[str, str], total: int | None
    ) -> Iterator[FileRows]:
        import pyarrow.parquet as pq

        with pq.ParquetFile(
            source,
            buffer_size=2**16,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # nanoseconds would wrap round after the year 2262
        ) as file:
            schema = file.schema_arrow
            partition = {name: text for name, text in partition.items() if name not in schema.names}
            wanted = self._choose(schema, partition)
            for group in range(file.num_row_groups):  # a reader of all groups keeps what it read
                held = file.metadata.row_group(group)
                size = _batch_rows(len(wanted), held.total_byte_size, held.num_rows)
                for batch in file.iter_batches(size, [group], wanted, use_threads=False):
                    batch.validate(full=True)
                    rows = self._rows_of(batch, partition)
                    self.fraction = self._rows / max(total or file.metadata.num_rows, 1)
                    yield rows

    def _choose(self, schema: pa.Schema, partition: dict[str, str]) -> list[str]:
        """Return the columns to read, by their names in the file."""
        root = self._names.selector.root
        if root and root[0] in schema.names:
            return root[:1]
        read = self._names.admit([*schema.names, *partition])
        if not any(map(pa.types.is_nested, schema.types)):
            self._names.check()
        return [
            field.name
            for field, name in zip(schema, read, strict=False)
            if name or (not is_flat(field.type) and self._names.selector.is_opened(field.name))
        ]

    def _rows_of(self, batch: pa.RecordBatch, partition: dict[str, str]) -> FileRows:
        columns = flatten(batch, self._names.selector)
        for name, text in partition.items():
            columns[name] = pa.repeat(_partition_value(text), batch.num_rows)
        first = self._rows + 1
        self._rows += batch.num_rows
        return FileRows(self._names.select(columns), np.arange(first, self._rows + 1))


def _partition_value(text: str) -> pa.Scalar:
    """Return what a folder's name holds, which as in Hive is an integer if it is spelt as one."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return pa.scalar(int(text))
    return pa.scalar(None if text == _NO_PARTITION else text, pa.string())


def _row_count(file: Path) -> int:
    import pyarrow.parquet as pq

    try:
        return int(pq.read_metadata(file).num_rows)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"a folder is read as Parquet, and {file} is not, or is cut short"
        ) from error


def _batch_rows(width: int, size: int, rows: int) -> int:
    """Return how many rows to take at a time, of `rows` that fill `size` bytes."""
    fitting = min(MAX_BATCH_CELLS // max(width, 1), _MOST_BYTES * rows // max(size, 1))
    return max(1, min(fitting, _MOST_ROWS))


def _seekable(source: Input, cleanup: ExitStack) -> IO[bytes]:
    """Return the input, or a copy on disk: these formats keep their index at the end."""
    if source.seekable:
        return source.bytes
    copy = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(source.bytes, copy)
    return copy
