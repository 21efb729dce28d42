"""Whether a feature column holds numbers or categories.

Text such as "113803" or "NA" cannot be read by itself, so a column's values vote, and each is read
by the count so far. A stream cannot look ahead, and this depends on no batch or restart.
"""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

from ocostream.schema.event.values import is_date, parse_feature

SETTLED_AFTER = 1000
"""After this many values, a column's kind no longer changes."""

_HEAD_START = 4  # for numbers, so that one stray word among a few of them decides nothing
_INTEGER = re.compile(r"\s*[-+]?\d+(e\d+)?\s*", re.IGNORECASE)  # a hash can look like 12e5


class Votes(NamedTuple):
    """How many values a column has held, and their weight for each kind."""

    seen: Any = 0
    numbers: Any = 0
    words: Any = 0

    @property
    def are_final(self) -> bool:
        return bool(self.seen >= SETTLED_AFTER)

    @property
    def say_categories(self) -> Any:
        """The verdict, or one for each row where the fields are arrays."""
        only_text = (self.numbers == 0) & (self.seen > 0)
        return only_text | (self.words > self.numbers + _HEAD_START)

    def plus(self, other: Votes) -> Votes:
        return Votes(self.seen + other.seen, self.numbers + other.numbers, self.words + other.words)


NUMBERS = Votes(SETTLED_AFTER, 1, 0)
CATEGORIES = Votes(SETTLED_AFTER, 0, 1)

MISSING = Votes()
WHOLE = Votes(1, 1, 0)  # a whole number or a boolean, which could also be a code
QUANTITY = Votes(1, 10, 0)  # a fraction or a time
_DIGITS = Votes(1, 0, 0)  # a whole number as text, which goes with the rest of its column
_WORD = Votes(1, 0, 5)
_CODE = Votes(1, 0, 10)  # a word with a digit in it, such as "PC 17599"


def vote_of(value: Any) -> Votes:
    is_text = isinstance(value, str)
    try:
        number = parse_feature(value) if is_text else float(value)
    except ValueError:
        return _CODE if any(map(str.isdigit, value)) else _WORD
    if not math.isfinite(number):
        return MISSING
    if number % 1 or (is_text and is_date(value)):
        return QUANTITY
    return _DIGITS if is_text and _INTEGER.fullmatch(value) else WHOLE
