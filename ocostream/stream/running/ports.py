"""What the runner asks of the outside: a source, a sink for each shard, and listeners."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

    from ocostream.stream.results import Foresight, Outcome, Reject, Status
    from ocostream.stream.task import Task


@dataclass(frozen=True)
class Batch:
    """Rows for one shard. Batches need not share a schema."""

    rows: pa.RecordBatch
    is_label: NDArray[np.bool_] | None = None
    """Which rows are label messages. None: all are events."""
    shard: str = "0"
    unreadable: Sequence[Reject] = ()
    """Input that never became a row. It is counted; `Reject.row` is the source's to define."""
    lines: NDArray[np.int64] | None = None
    """Where each row stood in its file, for messages about rejects."""
    stamps: NDArray[np.int64] | None = None
    """A broker's timestamps in epoch milliseconds, which stand in for a missing time column."""
    origin: Any = None
    """The source's note to its sink, such as offsets. The runner does not look at it."""
    foresight: Foresight | None = None

    def cut(self, start: int, stop: int) -> Batch:
        """Return some of the rows. What was unreadable goes with the first."""
        rows, fields = slice(start, stop), ("rows", "is_label", "lines", "stamps")
        parts = {name: v[rows] for name in fields if (v := getattr(self, name)) is not None}
        foresight = self.foresight and self.foresight.cut(rows)
        unreadable = () if start else self.unreadable
        return replace(self, **parts, foresight=foresight, unreadable=unreadable)


class ShardLostError(Exception):
    """A sink can no longer commit. Its task has learnt rows that will come again, so must go."""


class Sink(Protocol):
    """Where one shard's results go. Either method may raise `ShardLostError`."""

    def write(self, batch: Batch, outcome: Outcome) -> None:
        """Take a batch's predictions and rejects."""

    def commit(self, task: Task) -> None:
        """Make all that was written durable, together with the task's state."""


@dataclass(frozen=True)
class CallbackSink:
    on_outcome: Callable[[Outcome], object] | None = None

    def write(self, batch: Batch, outcome: Outcome) -> None:
        if self.on_outcome:
            self.on_outcome(outcome)

    def commit(self, task: Task) -> None:
        """Nothing here is durable: the caller saves the task."""


@dataclass(frozen=True)
class Assigned:
    """From now on this process runs `shard`, with a task that is new or restored."""

    task: Task
    sink: Sink
    shard: str = "0"


@dataclass(frozen=True)
class Revoked:
    """This process stops running `shard`, after a last commit unless that is known to be futile."""

    shard: str
    commit: bool = True


Source: TypeAlias = Iterable[Assigned | Batch | Revoked | None]
"""Usually a generator. It yields None when idle, so that commits stay on time, and returns to end
the run. Each item is fully handled before the next is asked for."""


class Listener:
    """Watches a run. Override what you need; every call comes from the runner's thread."""

    def on_assign(self, shard: str, task: Task) -> None:
        """A shard starts here, perhaps from stored state."""

    def on_batch(self, task: Task, batch: Batch, outcome: Outcome, seconds: float) -> None:
        """A batch was processed and written, and is not yet committed."""

    def on_commit(self, shard: str, status: Status) -> None:
        """All of the shard's batches so far are durable."""

    def on_drop(self, shard: str) -> None:
        """The shard was revoked or lost. Batches since its last commit did not happen."""
