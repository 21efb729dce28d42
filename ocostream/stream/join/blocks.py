"""A queue is stored in blocks of fixed positions, so that a commit writes only its two ends."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ocostream.checkpoint import State

BLOCK = 256


def block_numbers(span: range) -> range:
    """Return the blocks that hold these positions."""
    return range(span.start // BLOCK, (span.stop - 1) // BLOCK + 1) if span else range(0)


def block_span(number: int, span: range) -> range:
    """Return the positions of `span` that lie in one block."""
    return range(max(span.start, number * BLOCK), min(span.stop, (number + 1) * BLOCK))


def changed_blocks(saved: range, live: range) -> list[int]:
    """Return the blocks that a queue has spent or added to since it held `saved`."""
    spent = range(saved.start, min(saved.stop, live.start))
    added = range(max(saved.stop, live.start), live.stop)
    kept = block_numbers(live)
    return [*(n for n in block_numbers(spent) if n not in kept), *block_numbers(added)]


def stored_blocks(parts: Mapping[str, State], prefix: str, span: range) -> list[State]:
    """Return the blocks that hold `span`. The first may still begin with spent positions."""
    return [parts[f"{prefix}/{number}"] for number in block_numbers(span)]


def stored_field(
    blocks: list[State], name: str, dtype: DTypeLike | None, count: int
) -> NDArray[Any]:
    """Return the last `count` elements of a field that runs through these blocks."""
    values = np.concatenate([block[name] for block in blocks], dtype=dtype)
    if not 0 <= count <= len(values):
        raise ValueError(f"the pending rows' {name} are incomplete")
    return values[len(values) - count :]
