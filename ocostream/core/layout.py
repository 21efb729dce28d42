"""Lay all that a nest of learners keeps for one slot side by side.

A wide model spends its time waiting for memory, and so waits for two cache lines a feature in
place of one or two for each learner. Fields named `slot_*` are the arrays with an entry a slot.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ocostream.core.arrays import LINE, Floats, aligned_zeros
from ocostream.core.lanes.records import MOST_BY_FIELD, PADDING, SlotRecords

Nest = TypeVar("Nest")


def side_by_side(nest: Nest, size: int) -> tuple[Nest, Floats]:
    """Return the nest with its `slot_*` arrays moved into one matrix, and that matrix."""

    def width_of(array: Any) -> int:
        if isinstance(array, SlotRecords):
            return len(array.fields) if size > MOST_BY_FIELD else 0
        return int(array.itemsize // 8)

    widths: list[int] = []
    _replaced(nest, size, lambda array: widths.append(width_of(array)))
    matrix = aligned_zeros(size + PADDING, (sum(widths) // LINE + 1) * LINE)
    column = 0

    def moved(array: Any) -> Any:
        nonlocal column
        start, column = column, column + width_of(array)
        if start == column:
            return array
        if isinstance(array, SlotRecords):
            matrix[:, start:column] = array.matrix
            return array.held_in(matrix[:, start:column])
        view = matrix[:size, start:column].view(array.dtype)[:, 0]
        view[:] = array
        return view

    return _replaced(nest, size, moved), matrix


def _replaced(nest: Any, size: int, change: Callable[[Any], object]) -> Any:
    if not isinstance(nest, tuple):
        return nest
    names = getattr(nest, "_fields", [""] * len(nest))
    children = [
        change(child)
        if name.startswith("slot_") and len(child) == size
        else _replaced(child, size, change)
        for name, child in zip(names, nest, strict=True)
    ]
    return getattr(nest, "_make", tuple)(children)
