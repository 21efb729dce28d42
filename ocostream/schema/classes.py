"""The ways to spell a class, and which values under `missing` are classes all the same."""

from __future__ import annotations

import contextlib
from typing import Literal

from ocostream.schema.columns import Columns

Classes = Literal["none", "two", "many"]

TRUE, FALSE = "true", "false"
OPPOSITES = {TRUE: FALSE, FALSE: TRUE}
_SYNONYMS = {
    **dict.fromkeys(["yes", "y", "t", "1"], TRUE),
    **dict.fromkeys(["no", "n", "f", "0", "-1"], FALSE),
}


def class_name(value: object) -> str:
    """Return one spelling for all the ways to write a class.

    >>> {class_name(value) for value in (True, " Yes ", "TRUE", 1, "1.0", "+1")}
    {'true'}
    """
    word = str(value).strip().casefold().replace("−", "-")
    with contextlib.suppress(ValueError):
        word = repr(float(word) + 0.0).removesuffix(".0")
    return _SYNONYMS.get(word, word)


def is_class(value: object, columns: Columns, classes: Classes) -> bool:
    """Whether a value that is listed under `missing` is a label where the target holds it."""
    if classes == "none":
        return False
    if classes == "many" and _number(value) is not None:  # any number may be a class's code
        return True
    name, positive = class_name(value), True if columns.positive is None else columns.positive
    negative = OPPOSITES.get(class_name(positive)) if columns.negative is None else columns.negative
    if name == class_name(positive):
        return True
    # 0 and -1 spell one class, but `negative = 0` says which of them the target uses.
    is_another_number = len({_number(value), _number(negative)} - {None}) > 1
    return negative is not None and name == class_name(negative) and not is_another_number


def _number(value: object) -> float | None:
    with contextlib.suppress(ValueError):
        return float(str(value))
    return None
