"""What a column of text holds: numbers, booleans, times or categories.

The first cells that are not missing settle a column's type by majority, and it stays settled, so
that a stray cell costs its own row and nothing more.
"""

from __future__ import annotations

import contextlib
import enum
import reprlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ocostream.core.arrays import Ints
from ocostream.errors import InputError
from ocostream.features.buffers import Mask, is_present, to_arrow
from ocostream.stream import cells
from ocostream.stream.results import Reject
from ocostream_connectors.files.layout import Block, Layout
from ocostream_connectors.files.numerals import NUMBER_LIKE, Numerals, matches, tidy
from ocostream_connectors.files.rejections import describe
from ocostream_connectors.files.settings import FileSettings

_VOTERS = 2000
_MISSING = r"(?i)^(|-|--|\?|\.|na|n/a|#n/a|<na>|-?nan|nat|null|none|\\n)$"
_BOOLEAN = r"(?i)^(true|false)$"
_TIME = r"^\d{4}[-/]\d\d[-/]\d\d([T ]\d\d:\d\d|$)"


class Kind(enum.Enum):
    NUMBER = "a number"
    BOOLEAN = "true or false"
    TIME = "a time"
    CATEGORY = "text"


class ColumnTypes:
    """Converts the text columns of one file's blocks."""

    def __init__(self, settings: FileSettings, layout: Layout) -> None:
        self._numerals = Numerals(settings.decimal, settings.thousands)
        self._layout = layout
        self.kinds = dict.fromkeys(layout.verbatim | layout.clocks, Kind.CATEGORY)
        self.declared: set[str] = set()
        """Columns whose format says that they hold text, so that digits stay text."""

    def convert(self, block: Block) -> Block:
        """Return the block with its text converted, less the rows that hold a stray cell."""
        columns, rejects = dict(block.columns), list(block.rejects)
        kept = np.ones(len(block.lines), bool)
        for name, text in block.columns.items():
            if not cells.is_text(text):
                continue
            columns[name], strays = self._column(name, text, block.lines)
            if strays is not None and strays.any():
                rows = (strays & kept).nonzero()[0]
                rejects += self._rejects(name, text.take(to_arrow(rows)), block.lines[rows])
                kept &= ~strays
        if not kept.all():
            columns = {name: column.filter(to_arrow(kept)) for name, column in columns.items()}
        return Block(columns, block.lines[kept], sorted(rejects, key=lambda reject: reject.row))

    def _rejects(self, name: str, strays: pa.Array, lines: Ints) -> list[Reject]:
        kind = self.kinds[name]
        advice = self._numerals.advice(strays) if kind is Kind.NUMBER else ""
        found = zip(lines.tolist(), strays.to_pylist(), strict=True)
        return [_reject(line, name, cell, advice, kind) for line, cell in found]

    def _column(self, name: str, text: pa.Array, lines: Ints) -> tuple[pa.Array, Mask | None]:
        kind = self.kinds.get(name) or self._settle(name, text, lines)
        if name in self._layout.quantities:  # their meaning is the job's, which also judges them
            return self._quantities(text), None
        if kind is None:
            return pa.nulls(len(text), pa.float64()), None
        if kind is Kind.CATEGORY:
            return text, None
        if kind is Kind.TIME:
            times, _ = cells.as_times(text)
            readable = times != cells.NO_TIME
            values = to_arrow(times, readable).view(pa.timestamp("us", "UTC"))
        else:
            values = self._numerals.read(text) if kind is Kind.NUMBER else _booleans(text)
        unread = is_present(text) & ~is_present(values)
        return values, (unread & ~matches(text, _MISSING) if unread.any() else None)

    def _quantities(self, text: pa.Array) -> pa.Array:
        if self._numerals != Numerals():
            text = pc.coalesce(self._numerals.read(text).cast(text.type), text)
        with contextlib.suppress(pa.ArrowInvalid):
            text[:1].cast(pa.float64())  # a cast that fails on every cell is slow
            return text.cast(pa.float64())
        return text

    def _settle(self, name: str, text: pa.Array, lines: Ints) -> Kind | None:
        rows = is_present(text).nonzero()[0]
        rows = rows[~matches(text.take(to_arrow(rows)), _MISSING)][:_VOTERS]
        if not len(rows):
            return None
        voters = tidy(text.take(to_arrow(rows)))
        kind = Kind.TIME if matches(voters, _TIME).mean() >= 0.5 else Kind.CATEGORY
        if kind is Kind.CATEGORY and name not in self.declared:
            kind = self._vote(name, voters, lines[rows])
        self.kinds[name] = kind
        return kind

    def _vote(self, name: str, voters: pa.Array, lines: Ints) -> Kind:
        numbers = is_present(self._numerals.read(voters))
        dressed = ~numbers & matches(voters, NUMBER_LIKE)
        if (numbers | dressed).mean() < 0.5:
            return Kind.BOOLEAN if matches(voters, _BOOLEAN).mean() >= 0.5 else Kind.CATEGORY
        if dressed.sum() > 1 or not numbers.any():
            row = int(dressed.argmax())
            advice = self._numerals.advice(voters.filter(to_arrow(numbers | dressed)))
            raise InputError(describe(_reject(lines[row], name, voters[row].as_py(), advice)))
        padded = matches(voters, r"^0\d+$").sum() > 1 and not matches(voters, "[.,]").any()
        if padded and name not in self._layout.quantities:
            self._layout.note(name, "has leading zeros, so it is read as codes and not as numbers")
            return Kind.CATEGORY
        return Kind.NUMBER


def _reject(line: int, name: str, cell: str, advice: str, kind: Kind = Kind.NUMBER) -> Reject:
    advice = advice or "if the column holds categories, list it under `categorical`"
    return Reject(line, name, "wrong_type", f"{reprlib.repr(cell)} is not {kind.value}; {advice}")


def _booleans(text: pa.Array) -> pa.Array:
    return to_arrow(matches(text, "(?i)^(true|1)$"), matches(text, "(?i)^(true|false|1|0)$"))
