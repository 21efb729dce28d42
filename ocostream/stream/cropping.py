"""A model's matrices have room to grow, which is all zeros and need not be stored."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocostream.core.state import State

_WORTH_CROPPING = range(
    512, 1 << 20
)  # elements; the bound keeps a stored shape from filling memory


def cropped(model: State) -> State:
    """Return a model's state with each large matrix cut down to the corner that is in use."""
    return {**model, "arrays": {path: _crop(array) for path, array in model["arrays"].items()}}


def uncropped(model: State) -> State:
    return {**model, "arrays": {path: _pad(array) for path, array in model["arrays"].items()}}


def _crop(array: NDArray[Any]) -> object:
    if not (isinstance(array, np.ndarray) and array.ndim == 2 and array.size in _WORTH_CROPPING):
        return array
    height, width = (indices.max(initial=-1) + 1 for indices in array.nonzero())
    return {"shape": list(array.shape), "corner": array[:height, :width].copy()}


def _pad(stored: Any) -> object:
    if not isinstance(stored, dict):
        return stored
    (height, width), corner = stored["shape"], stored["corner"]
    if int(height) * int(width) not in _WORTH_CROPPING:
        raise ValueError(f"a stored matrix has the impossible shape {stored['shape']}")
    array = np.zeros((height, width), corner.dtype)
    array[: corner.shape[0], : corner.shape[1]] = corner
    return array
