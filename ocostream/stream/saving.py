"""Estimators and tasks to and from checkpoint files."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ocostream import checkpoint
from ocostream.errors import CheckpointError

if TYPE_CHECKING:
    from ocostream.estimators import Estimator
    from ocostream.stream.job import Job
    from ocostream.stream.task import Task


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write an estimator, with its settings and its features' names, to a checkpoint."""
    from ocostream.estimators import STORABLE

    if type(model) not in STORABLE:  # `load` could not remake a subclass or a pipeline
        raise TypeError(
            f"save takes one of ocostream's estimators, not a {type(model).__name__}; "
            "pickle a pipeline, a blend or a subclass"
        )
    checkpoint.write(path, {"kind": "estimator", "estimator": model.state()})


def load(path: str | os.PathLike[str], key: str | int | None = None) -> Estimator:
    """Return the estimator in a checkpoint from `save`, a backtest or a service.

    Where there is a model for each key, `key` says which. Nothing is ever unpickled.
    """
    from ocostream.estimators import Estimator

    stored = read(path)
    if not isinstance(stored, Estimator):
        return stored.estimator(key)
    if key is not None:
        raise CheckpointError(f"{path} holds one model for all rows: name no key")
    return stored


def read(path: str | os.PathLike[str], job: Job | None = None) -> Estimator | Task:
    """Return whichever a checkpoint holds. A task must fit `job`, if that is given."""
    state = checkpoint.read(path)
    try:
        with checkpoint.refusing_inconsistency():
            if state["kind"] == "estimator":
                from ocostream.estimators import from_state

                return from_state(state["estimator"])

            if state["kind"] != "task":
                raise CheckpointError(f"it holds a {state['kind']!r}, which this release lacks")

            from ocostream.stream.task import Task

            task = Task.restore(job, state["parts"])
            task.extra = state["extra"]
            return task
    except CheckpointError as error:
        raise CheckpointError(f"{path}: {error}") from error
