"""Turn counters and gauges into a scrape's samples."""

from __future__ import annotations

import heapq
import logging
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from prometheus_client import Metric

from ocostream.stream.shards import split_keys
from ocostream_connectors.prometheus.catalog import BY_TYPE, REJECT_REASONS
from ocostream_connectors.prometheus.counters import Histogram, ShardCounters
from ocostream_connectors.prometheus.peaks import Peaks

if TYPE_CHECKING:
    from ocostream.meter import Reading
    from ocostream.stream import Status, Task

MAX_NAMES = 50
"""Features or experts shown for a shard: the least healthy, and the heaviest."""
MAX_LABEL_LENGTH = 200
FEWEST_FOR_COVERAGE = 256  # examples, or chance alone would raise its alert

log = logging.getLogger(__name__)


class ShardGauges(NamedTuple):
    """A shard as of its last commit."""

    status: Status
    taken: float
    loss_peaks: Peaks = Peaks()
    shift_peaks: Peaks = Peaks()

    def after(self, status: Status) -> ShardGauges:
        now, reading = time.time(), status.reading
        shifts = {feature.name: feature.shift for feature in reading.features}
        loss_peaks = self.loss_peaks.including(_loss_alarms(reading), now)
        return ShardGauges(status, now, loss_peaks, self.shift_peaks.including(shifts, now))


class Point(NamedTuple):
    metric: str
    value: float | None
    """None leaves the series out."""
    labels: Mapping[str, str] = {}
    suffix: str = ""


@dataclass(eq=False)
class ShardCollector:
    """What a scrape reads, by shard. Counters outlive their shards; gauges go with them."""

    model: str
    ready: bool = False
    fingerprint: str | None = None
    tasks: dict[str, Task] = field(default_factory=dict)
    counters: dict[str, ShardCounters] = field(default_factory=dict)
    gauges: dict[str, ShardGauges] = field(default_factory=dict)
    lags: dict[str, int] = field(default_factory=dict)

    def collect(self) -> list[Metric]:
        families = {
            name: Metric(f"ocostream_{name}", meaning, kind)
            for kind, table in BY_TYPE.items()
            for name, meaning in table.items()
        }
        for point in self._points():
            if point.value is not None:
                family = families[point.metric]
                labels = {"model": self.model, **point.labels}
                texts = {name: _label_text(text) for name, text in labels.items()}
                family.add_sample(family.name + point.suffix, texts, float(point.value))
        return [family for family in families.values() if family.samples]

    def _points(self) -> Iterator[Point]:
        yield Point("ready", self.ready)
        if self.fingerprint:
            yield Point("config_info", 1, {"fingerprint": self.fingerprint})
        yield Point("split_keys", len(split_keys(self.tasks.copy().values())))
        for shard, counters in self.counters.copy().items():
            yield from _on_shard(shard, _work(counters))
        for shard, gauges in self.gauges.copy().items():
            yield Point("consumer_lag", self.lags.get(shard, 0), {"shard": shard})
            for points in (_progress, _quality, _coverage, _regret, _incidents):
                yield from _on_shard(shard, points(gauges))


def _on_shard(shard: str, points: Iterator[Point]) -> Iterator[Point]:
    try:
        for point in points:
            yield point._replace(labels={"shard": shard, **point.labels})
    except Exception:  # one bad figure must not cost a scrape the others
        log.exception("left some metrics out of a scrape", extra={"shard": shard})


def _label_text(text: str) -> str:
    """Make a user's name encodable and short, yet distinct from the others."""
    encoded = text.encode(errors="backslashreplace")
    if len(text) <= MAX_LABEL_LENGTH:
        return encoded.decode()
    return f"{encoded.decode()[: MAX_LABEL_LENGTH - 9]}…{zlib.crc32(encoded):08x}"


def _work(counters: ShardCounters) -> Iterator[Point]:
    counter = partial(Point, suffix="_total")
    yield counter("examples", counters.examples)
    yield counter("predictions", counters.predictions)
    yield counter("deletes", counters.deletes)
    yield counter("expired_keys", counters.expired_keys)
    yield counter("commits", counters.commits)
    yield counter("assignments", counters.assignments)
    for reason, count in (dict.fromkeys(REJECT_REASONS, 0) | counters.rejected).items():
        yield counter("rejected", count, {"reason": reason})
    for outcome, count in counters.outcomes.items():
        yield counter("join_outcomes", count, {"outcome": outcome})
    yield from _buckets("batch_duration_seconds", counters.batches)
    yield from _buckets("label_delay_seconds", counters.delays)


def _buckets(metric: str, histogram: Histogram) -> Iterator[Point]:
    bounds = [*(f"{bound:.10g}" for bound in histogram.bounds), "+Inf"]
    for bound, count in zip(bounds, histogram.counts, strict=True):
        yield Point(metric, count, {"le": bound}, "_bucket")
    yield Point(metric, histogram.counts[-1], suffix="_count")
    yield Point(metric, histogram.total, suffix="_sum")


def _progress(gauges: ShardGauges) -> Iterator[Point]:
    status = gauges.status
    yield Point("last_commit_timestamp_seconds", gauges.taken)
    yield Point("models", status.models)
    yield Point("pending_labels", status.pending)
    if status.keys:
        yield Point("model_bytes", status.keys.bytes)
        yield Point("model_capacity_bytes", status.keys.max_bytes)
    if status.join:
        yield Point("join_events", status.join.occupied)
        yield Point("join_capacity", status.join.capacity)
        yield Point("labels_missing", status.join.labels_missing)


def _quality(gauges: ShardGauges) -> Iterator[Point]:
    reading, weights = gauges.status.reading, gauges.status.expert_weights
    if running := reading.running:
        yield Point("running_loss", running.loss)
        for name, loss in running.baselines.items():
            yield Point("baseline_loss", loss, {"baseline": name})
    if window := reading.window:
        yield Point("window_loss", window.loss)
        yield Point("window_accuracy", window.accuracy)
        yield Point("window_auc", window.auc)
        yield Point("window_mean_prediction", window.mean_prediction)
        yield Point("window_mean_label", window.mean_label)
        for name, loss in window.baselines.items():
            yield Point("baseline_window_loss", loss, {"baseline": name})
    for name in heapq.nlargest(MAX_NAMES, weights, key=weights.__getitem__):
        yield Point("expert_weight", weights[name], {"expert": name})


def _coverage(gauges: ShardGauges) -> Iterator[Point]:
    if coverage := gauges.status.coverage:
        yield Point("coverage_target", coverage.target)
        yield Point("running_coverage", coverage.running)
        yield Point("window_interval_width", coverage.window_width)
        if coverage.examples >= FEWEST_FOR_COVERAGE:
            yield Point("window_coverage", coverage.window)


def _regret(gauges: ShardGauges) -> Iterator[Point]:
    reading = gauges.status.reading
    regret = reading.regret
    about = {"loss": reading.loss, "comparator": regret.comparator, "kind": regret.kind}
    yield Point("regret_info", 1, about)
    yield Point("regret_estimate", regret.estimate)
    yield Point("window_regret", reading.window_regret)


def _loss_alarms(reading: Reading) -> dict[str, float]:
    return {"loss_lapse": reading.lapse, "loss_spike": reading.spike}


def _incidents(gauges: ShardGauges) -> Iterator[Point]:
    reading, now = gauges.status.reading, time.time()
    for metric, latest in _loss_alarms(reading).items():
        yield Point(metric, gauges.loss_peaks.highest(metric, latest, now))
    highest_shift = gauges.shift_peaks.highest
    health = {
        feature.name: (feature.stuck, highest_shift(feature.name, feature.shift, now))
        for feature in reading.features
    }
    for name in heapq.nlargest(MAX_NAMES, health, key=health.__getitem__):
        stuck, shift = health[name]
        yield Point("feature_stuck", stuck, {"feature": name})
        yield Point("feature_shift", shift, {"feature": name})
