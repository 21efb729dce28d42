"""CSV and TSV. Arrow parses each block; only one that is not a record a line is first sifted."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ocostream.arrow.buffers import is_present, to_arrow, to_numpy
from ocostream.errors import InputError
from ocostream.schema.batch import cells
from ocostream.schema.batch.records import MAX_BATCH_CELLS
from ocostream.schema.event import values
from ocostream.schema.rejects import Reject
from ocostream_connectors.files.read.column_names import ColumnNames, FileRows
from ocostream_connectors.files.read.header import read_header
from ocostream_connectors.files.read.inputs import ENCODING_ADVICE, MAX_LINE, Text, is_decoded
from ocostream_connectors.files.read.numerals import NumberColumns
from ocostream_connectors.files.read.quoting import RecordFinder
from ocostream_connectors.files.settings import FileSettings, advise

_CHARACTERS_A_COLUMN = 2**18
_LARGEST_BLOCK = 8 * MAX_BATCH_CELLS
_NULLS = sorted({spell(word) for word in values.MISSING_WORDS for spell in (str.lower, str.upper)})
_TOTALS = re.compile(r'"?(grand total|totals?|sum):?"?$', re.IGNORECASE)
_STRAY_QUOTE = (
    "the quote on line {} is read as text, since the lines up to the next one are whole rows; "
    f"if they are one cell, {advise('quoting', 'doubled')}"
)


class _Sifted(NamedTuple):
    records: list[str]
    lines: list[int]
    rejects: list[Reject]
    unfinished: str
    """A last record whose quote is still open."""


class Delimited:
    """The blocks of one file."""

    def __init__(self, text: Text, settings: FileSettings, names: ColumnNames) -> None:
        self._text, self._settings, self._target = text, settings, names.target
        self._numbers = NumberColumns(settings, names)
        header, self._delimiter = read_header(text, settings, names.target)
        self._width = len(header)
        self._names = {str(j): name for j, name in enumerate(names.admit(header)) if name}
        names.check()
        self._records, self._notes = (
            RecordFinder(settings, self._delimiter, self._width),
            names.notes,
        )

    def __iter__(self) -> Iterator[FileRows]:
        size = min(self._width * _CHARACTERS_A_COLUMN, _LARGEST_BLOCK)
        unfinished = ""
        while not self._text.at_end:
            first = self._text.next_line - unfinished.count("\n")
            text = unfinished + self._text.read(max(size, len(unfinished)))
            block, unfinished = self._line_by_line(text, first), ""
            if block is None:
                records, lines, rejects, unfinished = self._sift(text, first)
                columns = self._parse("".join(records).encode()) if records else {}
                block = FileRows(columns, np.array(lines, np.int64), rejects)
            block = _without_blank_rows(block)
            if self._text.at_end and unfinished:
                self._text.unfinished_line = self._text.next_line - unfinished.count("\n")
            elif self._text.at_end:
                block = self._without_totals(block, text)
            yield self._numbers.convert(block)

    def _without_totals(self, block: FileRows, text: str) -> FileRows:
        """Reject a spreadsheet's last line of sums, whose target would swamp the mean loss."""
        above, _, last = text.rstrip(f"{self._delimiter} \n").rpartition("\n")
        word = _TOTALS.match(last.partition(self._delimiter)[0])
        line = self._text.next_line - text.count("\n", len(above) + bool(above))
        if not word or f"\n{word[0]}" in f"\n{above}" or line not in block.lines[-1:]:
            return block
        reject = Reject(line, None, "malformed", "the last line holds totals, and is no row")
        columns = {name: column[:-1] for name, column in block.columns.items()}
        return FileRows(columns, block.lines[:-1], [*block.rejects, reject])

    def _line_by_line(self, text: str, first: int) -> FileRows | None:
        """Return the block if each line is one sound record, as nearly all are."""
        if not self._records.may_be_standard(text):
            return None
        with contextlib.suppress(pa.ArrowInvalid, UnicodeEncodeError):
            columns = self._parse(text.encode())
            if len(columns[self._target]) == self._text.next_line - first:
                return FileRows(columns, np.arange(first, self._text.next_line))
        return None

    def _parse(self, data: bytes) -> dict[str, pa.Array]:
        """Return the columns, with those known to be numbers converted unless a cell is odd."""
        numbers = {j: pa.float64() for j, n in self._names.items() if self._numbers.is_float(n)}
        if numbers:
            with contextlib.suppress(pa.ArrowInvalid):
                return self._parse_as(data, numbers)
        return self._parse_as(data, {})

    def _parse_as(self, data: bytes, types: Mapping[str, pa.DataType]) -> dict[str, pa.Array]:
        has_quotes = self._settings.quoting != "none" and b'"' in data
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 1,
                column_names=list(map(str, range(self._width))),
            ),
            csv.ParseOptions(delimiter=self._delimiter, quote_char=has_quotes and '"'),
            csv.ConvertOptions(
                check_utf8=False,
                column_types={**dict.fromkeys(self._names, pa.string()), **types},
                include_columns=list(self._names),
                null_values=_NULLS,
                decimal_point=self._settings.decimal,
            ),
        )
        arrays = (c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns)
        return dict(zip(self._names.values(), map(_trimmed, arrays), strict=True))

    def _sift(self, text: str, line: int) -> _Sifted:
        """Part the sound records from the rest. A bad record costs only its first line."""
        sifted, start, records = _Sifted([], [], [], ""), 0, self._records
        while start < len(text):
            record = records.match(text, start)
            is_stray = record and records.hides_rows(record[1])
            end = record.end() if record and not is_stray else text.index("\n", start) + 1
            if not is_decoded(text[start:end]):
                detail = f"the line is not {self._settings.encoding} text; {ENCODING_ADVICE}"
                sifted.rejects.append(Reject(line, None, "bad_encoding", detail))
            elif is_stray:
                self._notes.setdefault('"', _STRAY_QUOTE.format(line))
                sifted.records.append(f"{records.literal(text[start : end - 1])}\n")
                sifted.lines.append(line)
            elif record and record[1]:
                sifted.records.append(f"{records.standard(record[1])}\n")
                sifted.lines.append(line)
            elif records.match_open(text, start) and self._may_close(text[start:]):
                if len(text) - start <= MAX_LINE:
                    return sifted._replace(unfinished=text[start:])
                raise InputError(
                    f"the quote on line {line} is not closed within the limit of {MAX_LINE:,} "
                    f"characters; if the file's quotes are only text, {advise('quoting', 'none')}"
                )
            elif text[start:end].strip(f"{self._delimiter} \t\n\x1a"):
                fault = records.fault(text[start:end])
                sifted.rejects.append(Reject(line, None, "malformed", fault))
            line += text.count("\n", start, end)
            start = end
        return sifted

    def _may_close(self, record: str) -> bool:
        """Whether text that is still to be read, or to be written, may close a record's quote."""
        return not self._text.at_end or (
            self._text.may_grow and not self._records.hides_rows(record)
        )


def _trimmed(column: pa.Array) -> pa.Array:
    """Return text without the spaces around it, and null for an empty cell."""
    if not cells.is_text(column):
        return column
    text = pc.utf8_trim_whitespace(column)
    filled = to_numpy(pc.binary_length(text), np.int32, 0) > 0
    return pa.Array.from_buffers(
        text.type, len(text), [to_arrow(filled).buffers()[1], *text.buffers()[1:]]
    )


def _without_blank_rows(block: FileRows) -> FileRows:
    if not block.columns or any(column.null_count == 0 for column in block.columns.values()):
        return block
    filled = np.logical_or.reduce([is_present(column) for column in block.columns.values()])
    columns = {name: column.filter(to_arrow(filled)) for name, column in block.columns.items()}
    return FileRows(columns, block.lines[filled], block.rejects)
