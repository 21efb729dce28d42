"""Hold an incident's figures long enough to be scraped.

They describe about a thousand rows, and a busy shard takes many more between two scrapes.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

PERIOD_SECONDS = 60


@dataclass(frozen=True)
class Peaks:
    """The highest value of each figure in this period and the one before."""

    periods: Mapping[int, Mapping[Hashable, float]] = field(default_factory=dict)

    def including(self, figures: Mapping[Any, float], now: float) -> Peaks:
        period = int(now // PERIOD_SECONDS)
        held = self.periods.get(period, {})
        raised = {name: max(value, held.get(name, value)) for name, value in figures.items()}
        return Peaks({period - 1: self.periods.get(period - 1, {}), period: {**held, **raised}})

    def highest(self, name: Hashable, latest: float, now: float) -> float:
        """Return the figure's recent peak, or its latest value if nothing recent was higher."""
        period = int(now // PERIOD_SECONDS)
        held = (self.periods.get(it, {}).get(name, latest) for it in (period - 1, period))
        return max(latest, *held)
