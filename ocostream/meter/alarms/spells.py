"""Runs of rows in some odd state. One that keeps coming back, as night does, is no news."""

from __future__ import annotations

from typing import Any

from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import inlined

NEW_NORMAL = 1 << 18  # rows: a change that lasts this long becomes the usual
_FADING = 256  # a spell is forgotten after this many times its length


def no_spells(count: int) -> Records:
    """Return records of the two longest spells so far, and of the row at which the last ended."""
    return records(count, longest=0.0, second=0.0, ended=0.0)


@inlined
def end_spell(spells: Any, length: float, row: float) -> None:
    faded = (row - spells.ended) / _FADING
    longest = max(spells.longest - faded, 0.0)
    spells.second = max(spells.second - faded, min(longest, length))
    spells.longest, spells.ended = max(longest, length), row


@inlined
def usual_length(spells: Any, row: float) -> float:
    """Return how long a spell may last unremarked. It takes two to make a habit."""
    return float(2.0 * max(spells.second - (row - spells.ended) / _FADING, 0.0))
