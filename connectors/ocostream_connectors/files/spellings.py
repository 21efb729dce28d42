"""A producer's own ways to write a date and a missing value, as far as a sample shows them."""

from __future__ import annotations

import itertools
import math
import re

import numpy as np
import pyarrow as pa

from ocostream.core.arrays import Floats
from ocostream.features.buffers import to_arrow
from ocostream.schema import cells
from ocostream.schema.cleaning import as_iso
from ocostream_connectors.files.first_rows import FirstRows

_LOCAL_DATE = (
    r"^\d\d?[./ -](\d\d?|[A-Za-z]{3,9})[./ -](\d\d|\d{4})($|[T ,:])"
    r"|^[A-Za-z]+ \d\d?,? \d{4}|^\d{4}\.\d\d?\.\d\d?($| )"
)
_DAYS = [
    *(
        f"%{first}{mark}%{second}{mark}%{year}"
        for first, second in ("dm", "md", "db", "dB")
        for mark in "/.- "
        for year in "Yy"
    ),
    *(f"%{month} %d{comma} %Y" for month in "bB" for comma in (",", "")),
    "%Y.%m.%d",
    "%y-%m-%d",
]
_CLOCKS = [
    "",
    *map(
        "".join,
        itertools.product(
            (" ", ", ", "T", ":"),
            ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S %z", "%I:%M %p", "%I:%M:%S %p"),
        ),
    ),
]
_ENOUGH_REPEATS = 3
_ENOUGH_NUMBERS = 10
_FAR = 10


def is_local_date(column: pa.Array) -> bool:
    """Whether text holds dates that are not in ISO 8601, such as 01/02/2024."""
    filled = len(column) - column.null_count
    return cells.is_text(column) and bool(2 * cells.matches(column, _LOCAL_DATE).sum() > filled)


def date_formats(column: pa.Array) -> list[str]:
    """Return the formats that fit local dates best. Several mean that the dates are ambiguous."""
    dates = cells.distinct(column.filter(to_arrow(cells.matches(column, _LOCAL_DATE))))[0]
    day = re.match(r"\w+\W+\w+\W+\d+", dates[0])
    days = [spelling for spelling in _DAYS if day and as_iso(day[0], spelling)]
    readings: dict[tuple[str | None, ...], str] = {}  # "May" is both a short and a long name
    for spelling in map("".join, itertools.product(days, _CLOCKS)):
        if as_iso(dates[0], spelling):
            readings.setdefault(tuple(as_iso(date, spelling) for date in dates), spelling)
    fewest = min([len(dates) // 20, *(times.count(None) for times in readings)])
    return [spelling for times, spelling in readings.items() if times.count(None) == fewest]


def date_advice(column: pa.Array) -> str:
    formats = " or ".join(f'"{spelling}"' for spelling in date_formats(column))
    return f"set `date_format` under [columns]{formats and f' to {formats}'}"


def ordinary_uses(rows: FirstRows, value: str | float) -> list[str]:
    """Return the columns that would lose a real value, were this one listed under `missing`."""

    def holds(name: str, column: pa.Array) -> bool:
        if isinstance(value, str):  # a feature loses little if one category becomes the lack of any
            words = cells.distinct(column)[0] if name == rows.columns.target else []
            return value.lower() in (str(word).strip().lower() for word in words)
        return bool((cells.as_numbers(column)[0] == value).any())

    return [
        name
        for name in rows.sample.schema.names
        if name not in rows.paths.echoed
        and _may_hold_numbers(column := rows.as_written(name))
        and holds(name, column)
        and placeholder(column) != value
    ]


def placeholder(column: pa.Array) -> str | int | float | None:
    """Return a value that seems to stand for "missing" among numbers, such as -999 or "unknown"."""
    if not _may_hold_numbers(column):
        return None
    numbers, is_word = cells.as_numbers(column)
    numbers = numbers[np.isfinite(numbers)]
    if is_word.sum() >= _ENOUGH_REPEATS and len(np.unique(numbers)) >= _ENOUGH_NUMBERS:
        words = cells.distinct(column.filter(to_arrow(is_word)))[0]
        if len({word.strip().lower() for word in words}) == 1:
            return words[0].strip()
    found = _far_number(numbers)
    return found if found is None or found % 1 or abs(found) > 2**53 else int(found)


def _may_hold_numbers(column: pa.Array) -> bool:
    return not (pa.types.is_temporal(column.type) or pa.types.is_nested(column.type))


def _far_number(numbers: Floats) -> float | None:
    """Return the least or the greatest number, if it repeats and stands apart from all others."""
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) < 3:
        return None
    for end, rest in ((0, distinct[1:].tolist()), (-1, distinct[-2::-1].tolist())):
        value = float(distinct[end])
        gap, width = abs(rest[0] - value), abs(rest[-1] - rest[0])
        if value < 0 <= rest[0] and len(rest) >= _ENOUGH_NUMBERS:  # the only one below zero
            width /= len(rest)
        repeats = counts[end] >= max(_ENOUGH_REPEATS, math.ceil(len(numbers) / 500))
        if value != 0 and repeats and gap > _FAR * width:
            return value
    return None
