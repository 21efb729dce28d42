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
    from ocostream.stream import Status, Task

MAX_NAMES = 50
"""Features or experts shown for a shard: the least healthy, and the heaviest."""
MAX_LABEL_LENGTH = 200
FEWEST_FOR_COVERAGE = 256  # examples, or chance alone would raise its alert

# The order in which they decide which features are shown.
_OF_FEATURES = [f"feature_{name}" for name in ("stuck", "emptied", "filled", "shift", "missing")]

Series = tuple[str, str | None]
"""A metric, and its feature if it has one."""

log = logging.getLogger(__name__)


class ShardGauges(NamedTuple):
    """A shard as of its last commit."""

    status: Status
    taken: float
    peaks: Peaks = Peaks()

    def after(self, status: Status) -> ShardGauges:
        now = time.time()
        return ShardGauges(status, now, self.peaks.including(_alarms(status), now))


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
            for points in (_progress, _history, _quality, _coverage, _regret, _served, _incidents):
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
    yield counter("forgotten_entities", counters.forgotten_entities)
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
        yield Point("join_admitted_share", status.join.admitted_share)
        yield Point("labels_missing", status.join.labels_missing)


def _history(gauges: ShardGauges) -> Iterator[Point]:
    if history := gauges.status.history:
        yield Point("entity_capacity", history.capacity)
        yield Point("entity_bytes", history.bytes)
        for name, count in history.entities.items():
            yield Point("entities", count, {"entity": name})
        for name, share in history.shares.items():
            yield Point("mix_share", share, {"member": name})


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


def _served(gauges: ShardGauges) -> Iterator[Point]:
    status = gauges.status
    yield Point("served_mean_prediction", status.served.mean_prediction)
    yield Point("served_flagged", status.served.flagged)
    yield Point("learning_stopped", status.learning_stopped)
    yield Point("only_one_class", status.only_class is not None)


def _alarms(status: Status) -> dict[Series, float]:
    """Return the figures whose peaks are held."""
    reading = status.reading
    alarms: dict[Series, float] = {
        ("loss_lapse", None): reading.lapse,
        ("loss_spike", None): reading.spike,
        ("served_shift", None): status.served.shift,
    }
    for feature in reading.features:
        alarms["feature_shift", feature.name] = feature.shift
        alarms["feature_emptied", feature.name] = feature.emptied
        alarms["feature_filled", feature.name] = feature.filled
    return alarms


def _incidents(gauges: ShardGauges) -> Iterator[Point]:
    now, features = time.time(), gauges.status.reading.features
    alarms = _alarms(gauges.status).items()
    held = {series: gauges.peaks.highest(series, latest, now) for series, latest in alarms}
    yield from (Point(metric, peak) for (metric, name), peak in held.items() if name is None)
    health = {
        name: (stuck, *(held[metric, name] for metric in _OF_FEATURES[1:-1]), missing)
        for name, stuck, missing in ((each.name, each.stuck, each.missing) for each in features)
    }
    for name in heapq.nlargest(MAX_NAMES, health, key=health.__getitem__):
        for metric, value in zip(_OF_FEATURES, health[name], strict=True):
            yield Point(metric, value, {"feature": name})
