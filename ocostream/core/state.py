"""Copy the arrays of a nest of NamedTuples: out to a plain value, back in, or into a larger nest.

Numbers in a nest are settings, which its recipe gives again, and fields named `scratch_*` are
working memory. Neither is state.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ocostream.core.arrays import as_floats

# Values are None, bool, int, float, str, bytes, arrays of numbers, lists of them, or States.
State = dict[str, Any]
Nest = TypeVar("Nest")


def snapshot(nest: object) -> State:
    """Return a copy of each array, by its path. A user's own object is copied whole."""
    return {
        path: leaf.copy() if isinstance(leaf, np.ndarray) else copy.deepcopy(leaf)
        for path, leaf in _leaves(nest)
    }


def restore(nest: object, state: State) -> None:
    """Fill a freshly started nest from a snapshot of one with the same recipe and size."""
    leaves = dict(_leaves(nest))
    if leaves.keys() != state.keys():
        raise ValueError("the stored arrays are not those of this model")
    for path, leaf in leaves.items():
        stored = state[path]
        if not isinstance(leaf, np.ndarray):
            vars(leaf).update(copy.deepcopy(vars(stored)))
        elif isinstance(stored, np.ndarray) and (stored.shape, stored.dtype) == _layout(leaf):
            leaf[...] = stored
        else:
            raise ValueError(f"the stored array {path} does not fit this model")
    _check(nest)


def all_within(values: NDArray[Any], low: float, high: float) -> bool:
    return bool(((low <= values) & (values <= high)).all())


def _check(nest: object) -> None:
    """Kernels check no index, so a part that stores some vouches for them in `is_sound`."""
    if isinstance(nest, tuple):
        if hasattr(nest, "is_sound") and not nest.is_sound():
            raise ValueError(f"the stored {type(nest).__name__} contradicts itself")
        for child in nest:
            _check(child)


def carry_over(old: object, new: Nest) -> Nest:
    """Copy each array of `old` into the leading corner of its larger twin in `new`."""
    for (_, small), (_, large) in zip(_leaves(old), _leaves(new), strict=True):
        if isinstance(small, np.ndarray):
            _fill_corner(large, small)
            continue
        for name, value in vars(small).items():
            if isinstance(value, np.ndarray) and hasattr(large, name):
                _fill_corner(getattr(large, name), value)
            else:
                setattr(large, name, value)
    return new


def _layout(array: NDArray[Any]) -> tuple[object, object]:
    return array.shape, array.dtype


def _fill_corner(large: NDArray[Any], small: NDArray[Any]) -> None:
    large[tuple(map(slice, small.shape))] = small


def _leaves(nest: object, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(nest, np.ndarray):
        yield path, as_floats(nest) if nest.dtype.names else nest
    elif isinstance(nest, tuple):
        for name, child in zip(getattr(nest, "_fields", range(len(nest))), nest, strict=True):
            if not str(name).startswith("scratch"):
                yield from _leaves(child, f"{path}.{name}" if path else str(name))
    elif not isinstance(nest, int | float | np.generic):
        yield path, nest
