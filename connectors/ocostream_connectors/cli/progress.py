"""How far a run has come: a bar on a terminal, or lines in a service's log."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as rich
from rich.console import Console

from ocostream.stream import Batch, Listener, Outcome, Status, Task
from ocostream_connectors.cli import terminal
from ocostream_connectors.report.verdict import one_class_warning

_LOG_SECONDS = 10.0

_log = logging.getLogger(__name__)


class ProgressBar(Listener):
    """Counts rows, and asks the source how far through it is, if it knows."""

    def __init__(self, bar: rich.Progress, title: str, fraction: Callable[[], float | None]):
        self._bar, self._fraction = bar, fraction
        self._line = bar.add_task(title, total=None, rows=0)
        self._rows = 0

    def advance(self, rows: int) -> None:
        self._rows += rows
        done = self._fraction()
        total = None if done is None else 1.0
        self._bar.update(self._line, completed=done, total=total, rows=self._rows)

    def on_batch(self, task: Task, batch: Batch, outcome: Outcome, seconds: float) -> None:
        self.advance(outcome.predictions.num_rows)


@contextmanager
def shown(
    title: str, fraction: Callable[[], float | None], console: Console = terminal.err
) -> Iterator[ProgressBar]:
    """Show a bar below whatever is printed to `console` meanwhile."""
    bar = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TextColumn("{task.fields[rows]:,} rows"),
        rich.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_interactive,
    )
    with bar:
        yield ProgressBar(bar, title, fraction)


class ProgressLog(Listener):
    """Logs each shard's committed totals now and then, and once more at the end."""

    def __init__(self) -> None:
        self._unlogged: dict[str, Status] = {}
        self._warned: set[str] = set()
        self._due = 0.0

    def on_commit(self, shard: str, status: Status) -> None:
        if not status.consumed:
            return
        if status.only_class is not None and shard not in self._warned:
            self._warned.add(shard)
            _log.warning(one_class_warning(status.only_class), extra={"shard": shard})
        self._unlogged[shard] = status
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        for shard, status in self._unlogged.items():
            scores = status.reading.running
            fields = {
                "shard": shard,
                "predictions": status.predictions,
                "examples": status.examples,
                "pending": status.pending,
                "rejected": sum(status.rejected.values()),
                "mean_loss": scores and float(f"{scores.loss:.4g}"),
            }
            _log.info("progress", extra=fields)
        self._unlogged.clear()
        self._due = time.monotonic() + _LOG_SECONDS
