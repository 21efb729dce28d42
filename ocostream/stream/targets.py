"""Labels as people type them."""

from __future__ import annotations

import contextlib
import math

import numpy as np
import pyarrow as pa

from ocostream.core.arrays import Floats
from ocostream.errors import InputError
from ocostream.features.buffers import Mask
from ocostream.stream.cells import as_numbers, distinct, is_missing_word
from ocostream.stream.job import Job

LARGEST_NUMBER = 1e100
"""No label or weight may exceed this, so that weighted sums of squares stay finite."""

_TRUE, _FALSE = "true", "false"
_SYNONYMS = {
    **dict.fromkeys(["yes", "y", "t", "1"], _TRUE),
    **dict.fromkeys(["no", "n", "f", "0", "-1"], _FALSE),
}


class Quantities:
    """The target of a regression."""

    negative = None
    expected = f"a number within ±{LARGEST_NUMBER:g}"

    def read(self, column: pa.Array, usable: Mask) -> tuple[Floats, Mask]:
        """Return each row's label, NaN where it has none, and which cells are not labels."""
        labels, unreadable = as_numbers(column)
        return labels, unreadable | (np.abs(labels) > LARGEST_NUMBER)

    def label_of(self, value: object) -> float | None:
        with contextlib.suppress(ValueError):
            if abs(label := float(str(value))) <= LARGEST_NUMBER:
                return label
        return None


class Classes:
    """A target with two classes.

    Where `positive` is named and is no word with an obvious opposite, the negative class is the
    first other value met, so that a third is rejected.
    """

    def __init__(self, positive: object, negative: object) -> None:
        self._positive = _TRUE if positive is None else class_name(positive)
        self.negative = None if negative is None else class_name(negative)
        if negative is None and not str(positive).strip().lstrip("+-").isdigit():
            self.negative = {_TRUE: _FALSE, _FALSE: _TRUE}.get(self._positive)
        if self.negative == self._positive:
            raise InputError("`positive` and `negative` name the same class")
        self._named = positive

    @property
    def expected(self) -> str:
        if self._named is None:
            return "yes/no, true/false, 1/0 or 1/-1; name another pair with `positive`"
        return f"one of the two classes, {self._named!r} and {self.negative!r}"

    def read(self, column: pa.Array, usable: Mask) -> tuple[Floats, Mask]:
        """Return each row's label, NaN where it has none, and which cells are not labels."""
        if isinstance(column, pa.BooleanArray) and self._named is None:
            return as_numbers(column)
        values, codes = distinct(column)
        if self.negative is None:
            names = (class_name(values[code]) for code in codes[usable & (codes >= 0)])
            others = (n for n in names if n != self._positive and not is_missing_word(n))
            self.negative = next(others, None)
        found = [*map(self._label_of_name, map(class_name, values)), math.nan]
        unreadable = np.array([label is None for label in found])
        return np.array(found, float)[codes], unreadable[codes]

    def label_of(self, value: object) -> float | None:
        """Return the label that a setting stands for. A boolean says whether it is positive."""
        if isinstance(value, bool):
            return float(value)
        label = self._label_of_name(class_name(value))
        return None if label is None or math.isnan(label) else label

    def _label_of_name(self, name: str) -> float | None:
        if name in (self._positive, self.negative):
            return float(name == self._positive)
        return math.nan if is_missing_word(name) else None


def target_of(job: Job, negative: str | None = None) -> Classes | Quantities:
    """Return the reader of a job's target, given the negative class if one was met before."""
    if not job.has_classes:
        return Quantities()
    return Classes(
        job.columns.positive, negative if job.columns.negative is None else job.columns.negative
    )


def class_name(value: object) -> str:
    """Return one spelling for all the ways to write a class.

    >>> {class_name(value) for value in (True, " Yes ", "TRUE", 1, "1.0", "+1")}
    {'true'}
    """
    word = str(value).strip().casefold().replace("−", "-")
    with contextlib.suppress(ValueError):
        word = repr(float(word) + 0.0).removesuffix(".0")
    return _SYNONYMS.get(word, word)
