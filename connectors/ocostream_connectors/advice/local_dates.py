"""Dates that are not in ISO 8601, and the formats that would read them."""

from __future__ import annotations

import itertools
import re

import pyarrow as pa

from ocostream.arrow.buffers import to_arrow
from ocostream.schema.batch import cells
from ocostream.schema.cleaning import as_iso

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
