"""Record batches to Parquet, CSV or JSON Lines."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ocostream.arrow.buffers import to_arrow
from ocostream.disk import replacing
from ocostream.errors import InputError
from ocostream.schema.batch import cells
from ocostream.schema.batch.cells import matches
from ocostream.schema.batch.records import python_values
from ocostream.stream.results import Reject
from ocostream_connectors.files.read.numerals import NUMBER

FORMATS = {
    ".parquet": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
REJECTS = pa.schema(
    {"line": pa.int64(), "column": pa.string(), "reason": pa.string(), "detail": pa.string()}
)

_ROW_GROUP = 2**17
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_encode_lines = msgspec.json.Encoder(enc_hook=str).encode_lines


@contextmanager
def writing(path: str | os.PathLike[str], schema: pa.Schema | None = None) -> Iterator[Writer]:
    """Write a file in the format that its name gives. It appears only if the block ends well."""
    if not (kind := FORMATS.get(Path(path).suffix.lower())):
        raise InputError(f"{path}: end the name with .parquet, .csv, .tsv or .jsonl")
    with replacing(path) as draft, closing(Writer(draft, kind, schema=schema)) as writer:
        yield writer
        writer.finish()


def reject_rows(rejects: Sequence[Reject]) -> pa.RecordBatch:
    return pa.record_batch(list(map(list, zip(*rejects, strict=True))), REJECTS)


def header_of(names: Iterable[str], delimiter: str) -> str:
    return f"{delimiter.join(map(_quoted, names))}\n"


class Writer:
    """Writes one file. Its schema is `schema`, or else the one that its first rows share."""

    def __init__(
        self, path: Path, kind: str, *, header: bool = True, schema: pa.Schema | None = None
    ) -> None:
        self._file = path.open("wb")
        self._kind, self._header, self._schema = kind, header, schema
        self._group: list[pa.RecordBatch] = []
        self._parquet: pa.parquet.ParquetWriter | None = None

    def write(self, rows: pa.RecordBatch) -> None:
        if self._kind == "jsonl":
            self._file.write(_encode_lines(_as_dicts(rows)))
        elif self._kind != "parquet":
            self._write_csv(rows)
        elif rows.num_rows:
            self._group.append(rows)
            if sum(map(len, self._group)) >= _ROW_GROUP:
                self._write_group()

    def write_lines(self, lines: Iterable[str]) -> None:
        self._file.writelines(line.encode() for line in lines)

    def finish(self) -> None:
        """Write what is buffered, and close the file."""
        if self._kind == "parquet":
            self._write_group().close()
        elif self._kind != "jsonl" and self._header and self._schema:
            self._write_csv(self._schema.empty_table())
        self._file.close()

    def close(self) -> None:
        """Give up what has not been finished."""
        for opened in filter(None, (self._parquet, self._file)):
            with suppress(OSError):
                opened.close()

    def _write_csv(self, rows: pa.RecordBatch | pa.Table) -> None:
        delimiter = "\t" if self._kind == "tsv" else ","
        if self._header:
            self.write_lines([header_of(rows.schema.names, delimiter)])
            self._header = False
        if rows.num_rows:
            inert = pa.RecordBatch.from_arrays(list(map(_inert, rows.columns)), rows.schema.names)
            buffer = pa.BufferOutputStream()
            csv.write_csv(
                inert, buffer, csv.WriteOptions(include_header=False, delimiter=delimiter)
            )
            self._file.write(buffer.getvalue())

    def _write_group(self) -> pa.parquet.ParquetWriter:
        import pyarrow.parquet as pq

        schema = self._schema = self._schema or _common_schema(self._group)
        self._parquet = self._parquet or pq.ParquetWriter(
            self._file, schema, use_dictionary=["key"], write_page_checksum=True
        )
        if self._group:
            self._parquet.write_table(
                pa.Table.from_batches(_conformed(b, schema) for b in self._group)
            )
            self._group = []
        return self._parquet


def _as_dicts(rows: pa.RecordBatch) -> list[dict[str, object]]:
    names, columns = rows.schema.names, map(_json_values, rows.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _json_values(column: pa.Array) -> list[object]:
    """Python's times stop at microseconds, and ids may differ only beyond them."""
    has_nanoseconds = pa.types.is_timestamp(column.type) and column.type.unit == "ns"
    return python_values(column.cast(pa.string()) if has_nanoseconds else column)


def _common_schema(batches: Sequence[pa.RecordBatch]) -> pa.Schema:
    """Parquet has one type a column, and a value that is copied from JSON can have any."""
    if not batches:
        return pa.schema({"prediction": pa.float64()})
    types = {}
    for j, field in enumerate(batches[0].schema):
        found = {rows.schema.types[j] for rows in batches if rows[j].null_count < len(rows)}
        kinds = {t for kind in found for t in [part.type for part in _parts(kind)] or [kind]}
        widest = pa.float64() if kinds <= {pa.int64(), pa.float64()} else pa.string()
        types[field.name] = widest if len(kinds) > 1 else next(iter(kinds), field.type)
    return pa.schema(types)


def _parts(kind: pa.DataType) -> list[pa.Field]:
    return list(kind) if pa.types.is_union(kind) else []


def _conformed(rows: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = []
    for column, field in zip(rows.columns, schema, strict=True):
        try:
            columns.append(_unmixed(column).cast(field.type))
        except pa.ArrowException as error:
            raise InputError(
                f"the predictions' {field.name!r} changes type, which Parquet cannot hold "
                f"and .csv or .jsonl can: {error}"
            ) from error
    return pa.record_batch(columns, schema)


def _unmixed(column: pa.Array) -> pa.Array:
    return cells.as_exact_text(column) if isinstance(column, pa.UnionArray) else column


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""')) if re.search(r'[",\t\r\n]', name) else name


def _inert(column: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    column = _unmixed(column)
    if not cells.is_text(column) or not (risky := matches(column, _FORMULA)).any():
        return column
    risky &= ~matches(column, NUMBER)
    return pc.if_else(to_arrow(risky), pc.utf8_replace_slice(column, 0, 0, "'"), column)
