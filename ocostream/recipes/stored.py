"""A recipe as plain values, for checkpoints. Reading one makes only this package's own classes."""

from __future__ import annotations

import dataclasses
from typing import Any

from ocostream import recipes
from ocostream.core.state import State
from ocostream.errors import CheckpointError
from ocostream.recipes.base import Recipe
from ocostream.recipes.domains import Domain

_CLASSES = {
    name: value
    for name, value in vars(recipes).items()
    if isinstance(value, type) and issubclass(value, Recipe | Domain)
}


def to_state(recipe: Recipe) -> State:
    """Return the recipe's class and settings. One that holds a user's code is refused."""
    state: State = _written(recipe)
    return state


def from_state(state: State) -> Recipe:
    """Return the recipe that `to_state` wrote."""
    try:
        recipe = _read(state)
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise CheckpointError(f"the stored recipe is not one of this release: {error}") from error
    if not isinstance(recipe, Recipe):
        raise CheckpointError(f"the checkpoint holds {recipe!r} in place of a recipe")
    return recipe


def _written(value: Any) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple):
        return [_written(item) for item in value]
    if type(value) not in _CLASSES.values():
        raise CheckpointError(
            f"a checkpoint holds no code, so it cannot store a recipe that uses {value!r}; "
            "pickle the model instead"
        )
    settings = {f.name: _written(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return {"class": type(value).__name__, "settings": settings}


def _read(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_read, value))
    if isinstance(value, dict):
        settings = {name: _read(setting) for name, setting in value["settings"].items()}
        return _CLASSES[value["class"]](**settings)
    return value
