"""Values such as -999 or "unknown", which stand for a missing number."""

from __future__ import annotations

import math

import numpy as np
import pyarrow as pa

from ocostream.arrow.buffers import to_arrow
from ocostream.compiler.arrays import Floats
from ocostream.schema.batch import cells
from ocostream_connectors.advice.first_rows import FirstRows

_ENOUGH_REPEATS = 3
_ENOUGH_NUMBERS = 10
_FAR = 10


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
        if name not in rows.selector.echoed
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
