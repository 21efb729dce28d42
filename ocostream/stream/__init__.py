"""Batches in, predictions out: roles, the label join, keyed models, and the runner."""

from ocostream.stream.job import Columns, Job, Labels, Model
from ocostream.stream.ports import Assigned, Batch, Listener, Revoked, ShardLostError, Sink, Source
from ocostream.stream.results import JoinStatus, Outcome, Reject, Status
from ocostream.stream.runner import run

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
    "run",
]
