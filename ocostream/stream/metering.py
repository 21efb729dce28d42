"""Feeds the meter, on a second thread where a batch is large enough to repay the handover."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor

from ocostream.estimators.steps import MARGIN, PREDICTION
from ocostream.meter import Monitor
from ocostream.stream.events import Events

_ROWS_WORTH_A_THREAD = 4096


class Metering:
    """The meter sees the same rows in the same order either way, so its figures are the same."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._thread = ThreadPoolExecutor(1, "ocostream-meter")
        self._running: Future[None] | None = None

    @property
    def monitor(self) -> Monitor:
        """The meter, once it has caught up."""
        running, self._running = self._running, None
        if running:
            running.result()
        return self._monitor

    def observe(self, learnt: Events) -> None:
        """Score what these events were served. The caller must not change them afterwards."""
        if len(learnt.labels) >= _ROWS_WORTH_A_THREAD:
            self._running = self._thread.submit(_observe, self.monitor, learnt)
        elif len(learnt.labels):
            _observe(self.monitor, learnt)


def _observe(monitor: Monitor, learnt: Events) -> None:
    predictions, margins = (learnt.served[:, column].copy() for column in (PREDICTION, MARGIN))
    monitor.observe(
        learnt.rows, learnt.labels, learnt.weights, predictions, margins, learnt.baselines
    )
