"""`ocostream serve`: a job on Kafka or on a file, with metrics, logs and a clean stop."""

from __future__ import annotations

import functools
import gc
import logging
from contextlib import ExitStack
from typing import Annotated, Any

from ocostream import stream
from ocostream_connectors import files, kafka
from ocostream_connectors.cli import config as configs
from ocostream_connectors.cli import logs, signals, terminal
from ocostream_connectors.cli import options as opt
from ocostream_connectors.cli.options import flag, option

_log = logging.getLogger(__name__)
# Otherwise a full collection would walk the compiler's objects every few polls.
_freeze_once = functools.cache(gc.freeze)


def serve(
    path: opt.ConfigPath,
    warm_start: opt.WarmStart = None,
    until_idle: Annotated[bool, flag("--until-idle", "Exit once the input is caught up.")] = False,
    listen: Annotated[
        str | None, option("Serve /metrics here, and not at [monitor] listen.", "HOST:PORT")
    ] = None,
    log_format: opt.LogFormat = None,
) -> None:
    """Predict and learn from Kafka or a file, serving /metrics.

    It resumes from stored state. On SIGTERM or Ctrl-C it commits and exits.
    """
    config = configs.load(path, monitor={"listen": listen})
    from ocostream_connectors.cli.progress import ProgressLog
    from ocostream_connectors.prometheus import Exporter

    terminal.explain_compiles()
    with logs.of_service(log_format), ExitStack() as stack:
        stop = stack.enter_context(signals.stop_request())
        job, progress = config.job, ProgressLog()
        exporter = None
        if config.monitor.listen:
            exporter = stack.enter_context(Exporter(job.name, config.monitor.listen))
        listeners = [exporter, progress] if exporter else [progress]
        # Read now, so that a wrong path shows at once and not at some later takeover.
        start = stream.Task(job, warm_start) if warm_start else None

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
