"""Batches in, predictions out: roles, the label join, keyed models, and the runner."""

import importlib
from typing import TYPE_CHECKING, Any

from ocostream.stream.ahead import read_ahead
from ocostream.stream.job import Columns, Job, Labels, Model
from ocostream.stream.ports import Assigned, Batch, Listener, Revoked, ShardLostError, Sink, Source
from ocostream.stream.results import JoinStatus, Outcome, Reject, Status
from ocostream.stream.runner import run

if TYPE_CHECKING:
    from ocostream.stream.arrow import run_arrow
    from ocostream.stream.replay import replay_labels
    from ocostream.stream.saving import load, save
    from ocostream.stream.task import Task

__all__ = [
    "Assigned",
    "Batch",
    "Columns",
    "Job",
    "JoinStatus",
    "Labels",
    "Listener",
    "Model",
    "Outcome",
    "Reject",
    "Revoked",
    "ShardLostError",
    "Sink",
    "Source",
    "Status",
    "Task",
    "load",
    "read_ahead",
    "replay_labels",
    "run",
    "run_arrow",
    "save",
]

_HEAVY = {
    "Task": "task",
    "load": "saving",
    "replay_labels": "replay",
    "run_arrow": "arrow",
    "save": "saving",
}


def __getattr__(name: str) -> Any:
    # These load on first use, so that a config can be read without numba, river or Arrow.
    if name not in _HEAVY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HEAVY[name]}"), name)
