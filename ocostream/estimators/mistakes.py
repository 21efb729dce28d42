"""Warnings about input that is surely a mistake. A model gives each of them once."""

from __future__ import annotations

import re
import warnings
import weakref
from collections import Counter
from numbers import Integral

import numpy as np

from ocostream.features import Category, Encoded, Lexicon
from ocostream.features.keys import column_of

_DECIMAL = re.compile(r"\s*[-+]?(\d*\.\d+|\d+\.?\d*[eE][-+]?\d+)\s*")
_MANY = 8  # decimals in a column: a few may be versions
_LATEST = 1024  # names

_given: weakref.WeakKeyDictionary[Lexicon, set[str]] = weakref.WeakKeyDictionary()


def check_naming(lexicon: Lexicon, encoded: Encoded) -> None:
    """Warn of a matrix for a model that learnt named columns, and of the reverse."""
    if not (len(lexicon) and len(encoded.rows.values)):
        return
    name, learnt = map(column_of, encoded.names_at(np.zeros(1, np.int64)) + lexicon.latest(1))
    is_numbered, keys = isinstance(name, Integral), encoded.rows.keys[:_LATEST].tolist()
    if is_numbered == isinstance(learnt, Integral) or any(map(lexicon.knows, keys)):
        return
    if is_numbered:
        advice = f"named columns, such as {learnt!r}, and these rows' are numbered. Give a frame"
    else:
        advice = "numbered columns, and these rows' are named. Give a matrix, or number them"
    _warn(lexicon, "naming", f"the model knows none of these features: it learnt {advice}")


def check_categories(lexicon: Lexicon) -> None:
    """Warn of a column whose latest categories are decimal numbers."""
    names = [n for n in lexicon.latest(_LATEST) if isinstance(n, Category)]
    decimals = Counter(n.column for n in names if _DECIMAL.fullmatch(n.value))
    counts = Counter(name.column for name in names)
    for column, count in decimals.items():
        if count >= max(_MANY, counts[column] / 2):
            message = (
                f"feature {column!r} holds numbers as strings, so each is learnt as a category. "
                f"Convert them with float; river's iter_csv takes converters={{{column!r}: float}}"
            )
            _warn(lexicon, "strings", message)


def check_met(lexicon: Lexicon, unmet: set[str], rows: int) -> None:
    """Warn of the columns that `History` was told to read, and that no row has had."""
    if unmet:
        names = " or ".join(map(repr, sorted(unmet)))
        _warn(lexicon, "unmet", f"none of History's first {rows} rows has the column {names}")


def _warn(lexicon: Lexicon, mistake: str, message: str) -> None:
    if mistake not in (given := _given.setdefault(lexicon, set())):
        given.add(mistake)
        warnings.warn(message, stacklevel=5)
