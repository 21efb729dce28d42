"""Counters and histograms: what this process has done on one shard. They never go down."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ocostream.stream import Status

BATCH_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_HOUR, _DAY = 3600, 86_400
DELAY_SECONDS = (0.1, 1, 5, 15, 60, 300, 900, _HOUR, 4 * _HOUR, _DAY, 7 * _DAY, 30 * _DAY)


@dataclass(frozen=True)
class Histogram:
    bounds: tuple[float, ...]
    counts: tuple[int, ...]
    """For each bound, the values up to it; then all values."""
    total: float = 0.0

    @classmethod
    def of(cls, bounds: tuple[float, ...], values: ArrayLike = ()) -> Histogram:
        """Count a whole array at once. An early label has a negative delay, which counts as 0."""
        given = np.asarray(values, float)
        finite = given[np.isfinite(given)].clip(min=0)
        counts = np.bincount(np.searchsorted(bounds, finite), minlength=len(bounds) + 1).cumsum()
        return cls(bounds, tuple(counts.tolist()), float(finite.sum()))

    def __add__(self, other: Histogram) -> Histogram:
        counts = tuple(map(sum, zip(self.counts, other.counts, strict=True)))
        return Histogram(self.bounds, counts, self.total + other.total)


NO_DELAYS = Histogram.of(DELAY_SECONDS)


@dataclass(frozen=True)
class ShardCounters:
    assignments: int = 0
    commits: int = 0
    examples: int = 0
    predictions: int = 0
    deletes: int = 0
    expired_keys: int = 0
    forgotten_entities: int = 0
    rejected: dict[str, int] = field(default_factory=dict)
    outcomes: dict[str, int] = field(default_factory=dict)
    batches: Histogram = field(default=Histogram.of(BATCH_SECONDS))
    delays: Histogram = NO_DELAYS

    def advanced(self, before: Status, after: Status) -> ShardCounters:
        """Add what a task did between two statuses."""
        rejected, outcomes = Counter(self.rejected), Counter(self.outcomes)
        rejected.update(after.rejected)
        rejected.subtract(before.rejected)
        if before.join and after.join:
            outcomes.update(after.join.counts)
            outcomes.subtract(before.join.counts)
        expired = after.keys.expired - before.keys.expired if before.keys and after.keys else 0
        old, new = (each.history.forgotten if each.history else 0 for each in (before, after))
        return replace(
            self,
            examples=self.examples + after.examples - before.examples,
            predictions=self.predictions + after.predictions - before.predictions,
            deletes=self.deletes + after.deletes - before.deletes,
            expired_keys=self.expired_keys + expired,
            forgotten_entities=self.forgotten_entities + new - old,
            rejected=rejected,
            outcomes=outcomes,
        )
