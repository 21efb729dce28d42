"""Numbers as text, under a file's decimal and thousands marks."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ocostream.features.buffers import Mask, is_present, to_arrow, to_numpy
from ocostream_connectors.files.settings import advise

NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"

_MARKED = r"[+-]?(\d*|\d{1,3}([,.' ]\d\d)*([,.' ]\d{3})+)([.,]\d+(e[+-]?\d+)?)?"
_WITH_UNIT = rf"[+-]?[$€£¥] ?{_MARKED}|{_MARKED} ?[%$€£¥-]|\([$€£¥]?{_MARKED}\)"
NUMBER_LIKE = rf"{NUMBER}|^({_MARKED}|{_WITH_UNIT})$"
"""What a person would take for a number, under any marks or with a unit."""


class Numerals(NamedTuple):
    decimal: str = "."
    thousands: str | None = None

    def read(self, text: pa.Array) -> pa.Array:
        """Return the numbers, and null for every other cell."""
        text = tidy(text)
        if self.thousands:
            mark, point = re.escape(self.thousands), re.escape(self.decimal)
            grouped = matches(text, rf"^[+-]?\d{{1,3}}({mark}\d\d)*({mark}\d{{3}})+({point}|$)")
            ungrouped = pc.replace_substring(text, self.thousands, "")
            text = pc.if_else(to_arrow(grouped), ungrouped, text)
        if self.decimal == ",":
            text = pc.replace_substring(_only(text, ~matches(text, r"\.")), ",", ".")
        return _only(text, matches(text, NUMBER)).cast(pa.float64())

    def advice(self, text: pa.Array) -> str:
        """Return the settings under which all these cells would be numbers, if there are any."""
        fits = [marks for marks in _MARKS if is_present(marks.read(text)).all()]
        # Where both decimal marks fit, as for 1,234, the user has to choose.
        simplest = {marks.decimal: marks for marks in reversed(fits)}
        if simplest:
            return "; or ".join(map(self._changes_to, simplest.values()))
        if matches(tidy(text), f"^({_WITH_UNIT})$").any():
            return "save the column as plain numbers, or list it under `ignore` or `categorical`"
        return ""

    def _changes_to(self, other: Numerals) -> str:
        changes = [advise("decimal", other.decimal)] if other.decimal != self.decimal else []
        if other.thousands and other.thousands != self.thousands:
            changes.append(advise("thousands", other.thousands))
        return " and ".join(changes)


_MARKS = [
    Numerals(decimal, thousands)
    for decimal in ".,"
    for thousands in (None, ",", ".", " ", "'")
    if thousands != decimal
]


def matches(text: pa.Array, pattern: str) -> Mask:
    return to_numpy(pc.match_substring_regex(text, pattern), bool, False)


def tidy(text: pa.Array) -> pa.Array:
    """Return text without the minus signs and fixed spaces that typesetting brings."""
    if pc.all(pc.string_is_ascii(text)).as_py() is False:
        text = pc.replace_substring_regex(pc.replace_substring(text, "−", "-"), r"\p{Zs}", " ")
    return pc.utf8_trim_whitespace(text)


def _only(array: pa.Array, wanted: Mask) -> pa.Array:
    return array if wanted.all() else array.take(to_arrow(np.arange(len(array)), wanted))
