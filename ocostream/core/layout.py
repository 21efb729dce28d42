"""Lay all that a nest of learners keeps for one slot side by side.

A wide model spends its time waiting for memory, and so waits for two cache lines a feature in
place of one or two for each learner. Fields named `slot_*` are the arrays with an entry a slot.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ocostream.core.arrays import LINE, Floats, aligned_zeros

Nest = TypeVar("Nest")


def side_by_side(nest: Nest, size: int) -> tuple[Nest, Floats]:
    """Return the nest with its `slot_*` arrays moved into one matrix, and that matrix."""
    widths: list[int] = []
    _replaced(nest, size, lambda array: widths.append(array.itemsize // 8))
    matrix = aligned_zeros(size, (sum(widths) // LINE + 1) * LINE)
    column = 0

    def moved(array: Any) -> Any:
        nonlocal column
        start, column = column, column + array.itemsize // 8
        view = matrix[:, start:column].view(array.dtype)[:, 0]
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
