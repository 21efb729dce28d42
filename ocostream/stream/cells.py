"""Read a column as text, numbers or times, whichever Arrow type it came in.

A cell means the same in any batch: each quick path over a whole column agrees with the slow one
that takes over when some cell is odd.
"""

from __future__ import annotations

import contextlib
import datetime as dt
import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ocostream.core.arrays import Floats, Ints
from ocostream.features.buffers import Mask, is_present, to_arrow, to_numpy

NO_TIME = -(2**62)
MICROSECONDS = 1_000_000

_MISSING_WORDS = frozenset(["", "na", "n/a", "nan", "nat", "null", "\\n", "#n/a"])
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_YEAR_10000 = 253_402_300_800 * MICROSECONDS
_MICROSECONDS_A_TICK = {"s": 1e6, "ms": 1e3, "us": 1.0}
# Epoch numbers are seconds below 1e11 (the year 5138), then milliseconds, and so on.
_EPOCH_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])
_EPOCH_UNITS = np.array([1e6, 1e3, 1.0, 1e-3])
_TEXT_TIME_TYPES = (pa.timestamp("us", "UTC"), pa.timestamp("us"), pa.float64())


def plain(array: pa.Array) -> pa.Array:
    """Return the values of a column that is dictionary-encoded or holds string views."""
    if isinstance(array, pa.DictionaryArray):
        return plain(array.dictionary).take(array.indices)
    return array.cast(pa.large_string()) if isinstance(array, pa.StringViewArray) else array


def is_text(array: pa.Array) -> bool:
    return isinstance(array, pa.StringArray | pa.LargeStringArray)


def is_number(array: pa.Array) -> bool:
    """Whether a column holds what a model takes as numbers, which includes booleans and times."""
    if isinstance(array, pa.NumericArray | pa.BooleanArray):
        return True
    return bool(pa.types.is_decimal(array.type))


def is_missing_word(text: str) -> bool:
    return text.strip().lower() in _MISSING_WORDS


def is_filled(array: pa.Array) -> Mask:
    """Say which cells hold something other than null, NaN or empty text."""
    if isinstance(array, pa.FloatingPointArray):
        return ~np.isnan(_floats(array))
    return is_present(as_text(array) if is_text(array) else array)


def as_text(array: pa.Array) -> pa.Array:
    """Return text that is the same for 7, 7.0, "7" and "7.0". NaN and "" become null."""
    if isinstance(array, pa.IntegerArray):
        return array.cast(pa.string())
    if isinstance(array, pa.FloatingPointArray):
        values = _floats(array)
        whole = (np.abs(values) < 2.0**63) & (values == np.trunc(values))
        integers = to_arrow(np.where(whole, values, 0).astype(np.int64), whole)
        others = array.take(to_arrow(np.arange(len(array)), ~np.isnan(values)))
        return pc.coalesce(integers.cast(pa.string()), others.cast(pa.string()))
    text = array.cast(pa.string())
    if pc.any(pc.match_substring(text, ".0")).as_py():
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1")
    filled = to_numpy(pc.binary_length(text), np.int32, 0) > 0
    return text if filled.all() else text.take(to_arrow(np.arange(len(text)), filled))


def as_numbers(array: pa.Array) -> tuple[Floats, Mask]:
    """Return the numbers, NaN where there is none, and which cells hold something else."""
    if not pa.types.is_decimal(array.type):  # a decimal's direct cast can miss the nearest float
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return _floats(array), np.zeros(len(array), bool)
    return _parse_each(array, _parse_number)


def as_times(array: pa.Array) -> tuple[Ints, Mask]:
    """Return epoch microseconds, NO_TIME where there is none, and which cells are no time."""
    unreadable = np.zeros(len(array), bool)
    if is_text(array):
        array = _cast_text_times(array)
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    if isinstance(array, pa.TimestampArray):
        ticks, unit = to_numpy(array, np.int64, 0), array.type.unit
        exact = ticks // 1000 if unit == "ns" else ticks * _MICROSECONDS_A_TICK[unit]
        times = np.where(is_present(array), exact, np.nan)
    elif isinstance(array, pa.IntegerArray | pa.FloatingPointArray):
        times = _from_epoch(_floats(array))
    else:
        times, unreadable = _parse_each(array, _parse_time)
    unreadable |= np.abs(times) >= _YEAR_10000
    return np.where(unreadable | np.isnan(times), NO_TIME, times).astype(np.int64), unreadable


def distinct(text: pa.Array) -> tuple[list[str], Ints]:
    """Return the distinct values in order of appearance, and each cell's number; -1 for null."""
    encoded = text.dictionary_encode()
    return encoded.dictionary.to_pylist(), to_numpy(encoded.indices, np.int32, -1)


def _floats(array: pa.Array) -> Floats:
    doubles = array if isinstance(array, pa.DoubleArray) else array.cast(pa.float64(), safe=False)
    return to_numpy(doubles, np.float64, np.nan)


def _cast_text_times(text: pa.Array) -> pa.Array:
    sample = text.drop_null()[:1]  # a cast that fails on every cell is slow
    for kind in _TEXT_TIME_TYPES:
        with contextlib.suppress(pa.ArrowInvalid):
            sample.cast(kind)
            return text.cast(kind)
    return text


def _from_epoch(numbers: Floats) -> Floats:
    units = _EPOCH_UNITS[np.searchsorted(_EPOCH_UNIT_BOUNDS, np.abs(numbers), "right")]
    microseconds: Floats = np.rint(numbers * units)
    return microseconds


def _parse_each(array: pa.Array, parse: Callable[[str], float]) -> tuple[Floats, Mask]:
    words, codes = distinct(array.cast(pa.string()))
    values, unreadable = np.full(len(words) + 1, np.nan), np.zeros(len(words) + 1, bool)
    for k, word in enumerate(words):
        try:
            values[k] = math.nan if is_missing_word(word) else parse(word.strip())
        except ValueError:
            unreadable[k] = True
    return values[codes], unreadable[codes]


def _parse_number(word: str) -> float:
    return float(word.replace("−", "-"))


def _parse_time(word: str) -> float:
    with contextlib.suppress(ValueError):
        return float(_from_epoch(np.array([float(word)]))[0])
    moment = dt.datetime.fromisoformat(word.upper().removesuffix(" UTC").replace("/", "-"))
    return (moment.replace(tzinfo=moment.tzinfo or dt.UTC) - _EPOCH) // dt.timedelta(microseconds=1)
