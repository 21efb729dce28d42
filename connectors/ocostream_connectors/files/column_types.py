"""What a column of text holds: numbers, booleans, times or categories.

The first cells that are not missing settle a column's type by majority, and it stays settled, so
that a stray cell costs its own row and nothing more.
"""

from __future__ import annotations

import contextlib
import enum
import re
import reprlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from ocostream.stream.buffers import Mask, is_present, to_arrow, to_numpy

from ocostream.core.arrays import Ints
from ocostream.errors import InputError
from ocostream.stream import cells
from ocostream.stream.results import Reject
from ocostream_connectors.files.layout import Block, Layout
from ocostream_connectors.files.rejections import describe
from ocostream_connectors.files.settings import FileSettings, advise

NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"

_VOTERS = 2000
_MISSING = r"(?i)^(|-|--|\?|\.|na|n/a|#n/a|<na>|-?nan|nat|null|none|\\n)$"
_BOOLEAN = r"(?i)^(true|false)$"
_TIME = r"^\d{4}[-/]\d\d[-/]\d\d([T ]\d\d:\d\d|$)"
_DECIMAL_COMMA = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_GROUPED = r"^[+-]?\d{1,3}([,.' ]\d{2,3})*([,.' ])\d{3}([.,]\d+)?$"
_AMOUNT = r"[+-]?\d[\d,.' ]*"
_WITH_UNIT = rf"^([+-]?[$€£¥] ?{_AMOUNT}|{_AMOUNT}[%$€£¥]|\([$€£¥]?{_AMOUNT}\)|\d[\d,.]*-)$"


class Kind(enum.Enum):
    NUMBER = "a number"
    BOOLEAN = "true or false"
    TIME = "a time"
    CATEGORY = "text"


class ColumnTypes:
    """Converts the text columns of one file's blocks."""

    def __init__(self, settings: FileSettings, layout: Layout) -> None:
        self._decimal, self._thousands = settings.decimal, settings.thousands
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
                found = zip(block.lines[rows].tolist(), text.take(to_arrow(rows)), strict=True)
                rejects += [self._reject(line, name, cell.as_py()) for line, cell in found]
                kept &= ~strays
        if not kept.all():
            columns = {name: column.filter(to_arrow(kept)) for name, column in columns.items()}
        return Block(columns, block.lines[kept], sorted(rejects, key=lambda reject: reject.row))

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
            values = self._numbers(text) if kind is Kind.NUMBER else _booleans(text)
        unread = is_present(text) & ~is_present(values)
        return values, (unread & ~matches(text, _MISSING) if unread.any() else None)

    def _quantities(self, text: pa.Array) -> pa.Array:
        if (self._decimal, self._thousands) != (".", None):
            text = pc.coalesce(self._numbers(text).cast(text.type), text)
        with contextlib.suppress(pa.ArrowInvalid):
            text[:1].cast(pa.float64())  # a cast that fails on every cell is slow
            return text.cast(pa.float64())
        return text

    def _numbers(self, text: pa.Array) -> pa.Array:
        """Return the numbers, and null for every other cell."""
        text = _tidy(text)
        if self._thousands:
            mark, point = re.escape(self._thousands), re.escape(self._decimal)
            grouped = matches(text, rf"^[+-]?\d{{1,3}}({mark}\d{{2,3}})*{mark}\d{{3}}({point}|$)")
            text = pc.if_else(
                to_arrow(grouped), pc.replace_substring(text, self._thousands, ""), text
            )
        if self._decimal == ",":
            text = pc.replace_substring(_only(text, ~matches(text, r"\.")), ",", ".")
        return _only(text, matches(text, NUMBER)).cast(pa.float64())

    def _settle(self, name: str, text: pa.Array, lines: Ints) -> Kind | None:
        rows = is_present(text).nonzero()[0]
        rows = rows[~matches(text.take(to_arrow(rows)), _MISSING)][:_VOTERS]
        if not len(rows):
            return None
        voters = _tidy(text.take(to_arrow(rows)))
        kind = Kind.TIME if matches(voters, _TIME).mean() >= 0.5 else Kind.CATEGORY
        if kind is Kind.CATEGORY and name not in self.declared:
            kind = self._vote(name, voters, lines[rows])
        self.kinds[name] = kind
        return kind

    def _vote(self, name: str, voters: pa.Array, lines: Ints) -> Kind:
        numbers = is_present(self._numbers(voters))
        dressed = ~numbers & matches(voters, "|".join((_DECIMAL_COMMA, _GROUPED, _WITH_UNIT)))
        dressed |= ~numbers & matches(voters, NUMBER)
        if (numbers | dressed).mean() < 0.5:
            return Kind.BOOLEAN if matches(voters, _BOOLEAN).mean() >= 0.5 else Kind.CATEGORY
        if dressed.sum() > 1 or not numbers.any():
            # A cell that cannot be a group of thousands says most about the file.
            row = int(np.argmax(dressed * (2 - matches(voters, _GROUPED))))
            raise InputError(describe(self._reject(lines[row], name, voters[row].as_py())))
        padded = matches(voters, r"^0\d+$").sum() > 1 and not matches(voters, "[.,]").any()
        if padded and name not in self._layout.quantities:
            self._layout.note(name, "has leading zeros, so it is read as codes and not as numbers")
            return Kind.CATEGORY
        return Kind.NUMBER

    def _reject(self, line: int, name: str, cell: str) -> Reject:
        kind = self.kinds.get(name, Kind.NUMBER)
        advice = self._advice(cell) if kind is Kind.NUMBER else ""
        advice = advice or "if the column holds categories, list it under `categorical`"
        detail = f"{reprlib.repr(cell)} is not {kind.value}; {advice}"
        return Reject(line, name, "wrong_type", detail)

    def _advice(self, cell: str) -> str:
        cell = re.sub(r"\s", " ", cell.strip().replace("−", "-"))
        choices = []
        if re.match(_DECIMAL_COMMA, cell) or (self._decimal == "," and re.match(NUMBER, cell)):
            choices.append(f"for decimals, {advise('decimal', ',' if ',' in cell else '.')}")
        if re.match(_GROUPED, cell):
            mark = re.findall(r"[,.' ]", cell)[0]
            choices.append(f"for thousands, {advise('thousands', mark)}")
            if mark != "," and "," in cell and self._decimal != ",":
                choices.append(f"also {advise('decimal', ',')}")
        if not choices and re.match(_WITH_UNIT, cell):
            return "save the column as plain numbers, or list it under `ignore` or `categorical`"
        return "; ".join(choices)


def matches(text: pa.Array, pattern: str) -> Mask:
    return to_numpy(pc.match_substring_regex(text, pattern), bool, False)


def _only(array: pa.Array, wanted: Mask) -> pa.Array:
    return array if wanted.all() else array.take(to_arrow(np.arange(len(array)), wanted))


def _tidy(text: pa.Array) -> pa.Array:
    """Return text without the minus signs and fixed spaces that typesetting brings."""
    if pc.all(pc.string_is_ascii(text)).as_py() is False:
        text = pc.replace_substring_regex(pc.replace_substring(text, "−", "-"), r"\p{Zs}", " ")
    return pc.utf8_trim_whitespace(text)


def _booleans(text: pa.Array) -> pa.Array:
    return to_arrow(matches(text, "(?i)^(true|1)$"), matches(text, "(?i)^(true|false|1|0)$"))
