"""Parquet and Arrow IPC, whose columns come with their types."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ocostream.errors import InputError
from ocostream.features.buffers import to_arrow
from ocostream.stream import cells
from ocostream_connectors.files.column_types import ColumnTypes
from ocostream_connectors.files.inputs import Input, files_at
from ocostream_connectors.files.layout import Block, Layout
from ocostream_connectors.files.limits import BATCH_CELLS

_MOST_ROWS = 2**16
_MOST_BYTES = 2**25
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_USABLE = (
    *(pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean),
    *(pa.types.is_timestamp, pa.types.is_date, pa.types.is_time, pa.types.is_duration),
    *(pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view, pa.types.is_null),
)


class Columnar:
    """The blocks of one file or folder. Their lines are row numbers, from 1."""

    def __init__(self, layout: Layout, types: ColumnTypes) -> None:
        self._layout, self._types = layout, types
        self._rows = 0
        self.fraction: float | None = None

    def folder(self, path: str) -> Iterator[Block]:
        files = files_at(path)
        total = sum(map(_row_count, files))
        for file in files:
            folders = file.parent.relative_to(path).parts
            pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
            partition = {unquote(name): unquote(value) for name, value in pairs}
            yield from self._parquet(file, partition, total)

    def parquet(self, source: Input, cleanup: ExitStack) -> Iterator[Block]:
        return self._parquet(_seekable(source, cleanup), {}, None)

    def arrow(self, source: Input, cleanup: ExitStack) -> Iterator[Block]:
        if source.bytes.peek(6).startswith(b"ARROW1"):
            file = pa.ipc.open_file(_seekable(source, cleanup))
            batches = map(file.get_batch, range(file.num_record_batches))
        else:
            file = batches = pa.ipc.open_stream(source.bytes)
        wanted = self._choose(file.schema, {})
        for batch in batches:
            batch.validate(full=True)
            size = _batch_rows(len(wanted), batch.nbytes, batch.num_rows)
            for start in range(0, batch.num_rows, size):
                yield self._block(batch.slice(start, size), wanted, {})

    def _parquet(
        self, source: Path | IO[bytes], partition: dict[str, str], total: int | None
    ) -> Iterator[Block]:
        import pyarrow.parquet as pq

        with pq.ParquetFile(
            source, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True
        ) as file:
            schema = file.schema_arrow
            partition = {name: text for name, text in partition.items() if name not in schema.names}
            wanted = self._choose(schema, partition)
            stored = [written for written in wanted if written not in partition]
            for group in range(file.num_row_groups):  # a reader of all groups keeps what it read
                held = file.metadata.row_group(group)
                size = _batch_rows(len(wanted), held.total_byte_size, held.num_rows)
                for batch in file.iter_batches(size, [group], stored, use_threads=False):
                    batch.validate(full=True)
                    block = self._block(batch, wanted, partition)
                    self.fraction = self._rows / max(total or file.metadata.num_rows, 1)
                    yield block

    def _choose(self, schema: pa.Schema, partition: dict[str, str]) -> dict[str, str]:
        """Return the columns to read, from the name in the file to the name in the job."""
        header = [*schema.names, *partition]
        names = zip(header, self._layout.admit(header), strict=True)
        wanted = {written: name for written, name in names if name}
        self._layout.check()
        for field in schema:
            if name := wanted.get(field.name):
                self._types.declared.add(name)
                if name.startswith("__index_level_") and name not in self._layout.roles:
                    self._layout.leave_out(wanted.pop(field.name), "a data frame's index")
                elif not _is_usable(field.type):
                    self._layout.leave_out(wanted.pop(field.name), f"values of type {field.type}")
        return wanted

    def _block(
        self, batch: pa.RecordBatch, wanted: dict[str, str], partition: dict[str, str]
    ) -> Block:
        columns = {}
        for written, name in wanted.items():
            if written in partition:
                text = None if partition[written] == _NO_PARTITION else partition[written]
                columns[name] = pa.repeat(pa.scalar(text, pa.string()), batch.num_rows)
            else:
                columns[name] = _plain(batch[written])
        first = self._rows + 1
        self._rows += batch.num_rows
        return Block(columns, np.arange(first, self._rows + 1))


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
    return max(1, min(BATCH_CELLS // width, _MOST_ROWS, _MOST_BYTES * rows // max(size, 1)))


def _is_usable(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return _is_usable(kind.value_type)
    return isinstance(kind, pa.UuidType) or any(test(kind) for test in _USABLE)


def _plain(column: pa.Array) -> pa.Array:
    """Return a column's values, with null for empty text as in a CSV file."""
    if pa.types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    if isinstance(column.type, pa.UuidType):
        column = pa.array([uuid and str(uuid) for uuid in column.to_pylist()], pa.string())
    column = cells.plain(column)
    if cells.is_text(column) and pc.min(lengths := pc.binary_length(column)).as_py() == 0:
        filled = lengths.fill_null(0).to_numpy() > 0
        return column.take(to_arrow(np.arange(len(column)), filled))
    return column


def _seekable(source: Input, cleanup: ExitStack) -> IO[bytes]:
    """Return the input, or a copy on disk: these formats keep their index at the end."""
    if source.seekable:
        return source.bytes
    copy = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(source.bytes, copy)
    return copy
