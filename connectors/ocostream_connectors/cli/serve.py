"""`ocostream serve`: a job on Kafka or on a file, with metrics, logs and a clean stop."""

from __future__ import annotations

import functools
import gc
import logging
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ocostream.stream import Listener, Status, Task
from ocostream_connectors import files, kafka
from ocostream_connectors.cli import signals, terminal
from ocostream_connectors.cli.config import Config
from ocostream_connectors.prometheus import Exporter

PROGRESS_SECONDS = 10.0

_log = logging.getLogger(__name__)
# Otherwise a full collection would walk the compiler's objects every few polls.
_freeze_once = functools.cache(gc.freeze)


def run(config: Config, warm_start: Path | None, *, until_idle: bool) -> None:
    terminal.explain_compiles()
    with ExitStack() as stack:
        stop = stack.enter_context(signals.stop_request())
        job, progress = config.job, _ProgressLog()
        exporter = None
        if config.monitor.listen:
            exporter = stack.enter_context(Exporter(job.name, config.monitor.listen))
        listeners = [exporter, progress] if exporter else [progress]
        # Read now, so that a wrong path shows at once and not at some later takeover.
        start = Task(job, warm_start) if warm_start else None

        def on_ready(ready: bool) -> None:
            if exporter:
                exporter.set_ready(ready)
            metrics = exporter and f"{exporter.url}/metrics"
            if ready:
                _freeze_once()
                _log.info("ready", extra={"model": job.name, "metrics": metrics})

        shared: dict[str, Any] = {"warm_start": start, "until_idle": until_idle, "stop": stop}
        if config.kafka:
            if exporter:
                expect = functools.partial(exporter.expect, topics=config.kafka.topics(job.name))
                shared |= {"on_lag": exporter.set_lag, "on_start": expect}
            kafka.serve(job, config.kafka, listeners, on_ready=on_ready, **shared)
        else:
            files.serve(job, config.need_file(), listeners, on_ready=on_ready, **shared)
        progress.flush()
        _log.info("stopped")


class _ProgressLog(Listener):
    """Logs each shard's committed totals now and then, and once more at the end."""

    def __init__(self) -> None:
        self._unlogged: dict[str, Status] = {}
        self._due = 0.0

    def on_commit(self, shard: str, status: Status) -> None:
        if not status.consumed:
            return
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
        self._due = time.monotonic() + PROGRESS_SECONDS
