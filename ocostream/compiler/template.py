"""A nest of arrays laid in one block of memory, so that a copy of it is one copy of bytes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Nest = TypeVar("Nest")
Block = NDArray[np.uint8]

_ALIGNMENT = 16


class Template(Generic[Nest]):
    """Arrays that share memory in the nest share it in each copy too."""

    def __init__(self, nest: Nest) -> None:
        self._starts: dict[int, int] = {}
        self._memory = bytearray()
        self.view: Callable[[Block], Nest] = self._viewer(nest)
        """Return the nest that a copy of `block` holds."""
        self.block: Block = np.frombuffer(self._memory, np.uint8)

    def _viewer(self, node: Any) -> Callable[[Block], Any]:
        if isinstance(node, tuple):
            make, children = getattr(node, "_make", tuple), [*map(self._viewer, node)]
            return lambda block: make([child(block) for child in children])
        if not (isinstance(node, np.ndarray) and node.flags.writeable and node.size):
            return lambda block: node
        shape, dtype, start, strides = node.shape, node.dtype, self._start_of(node), node.strides
        return lambda block: np.ndarray(shape, dtype, block, start, strides)

    def _start_of(self, array: NDArray[Any]) -> int:
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if owner.ctypes.data not in self._starts:
            self._memory += bytes(-len(self._memory) % _ALIGNMENT)
            self._starts[owner.ctypes.data] = len(self._memory)
            self._memory += owner.tobytes("A")
        return int(self._starts[owner.ctypes.data] + array.ctypes.data - owner.ctypes.data)
