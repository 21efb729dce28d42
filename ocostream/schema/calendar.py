"""The hour, weekday and month of a time."""

from __future__ import annotations

import datetime as dt
import functools
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from ocostream.schema.event.values import MICROSECONDS

LABELS = {
    "hour": [str(hour) for hour in range(24)],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
}
NO_ZONE = r"(?i)^\s*\d{4}[-/]\d\d[-/]\d\d([T ][\d:.,]*)?\s*$"
"""Text of this form is local time already."""

QUARTER_HOUR = 900 * MICROSECONDS

_HOUR = 4 * QUARTER_HOUR
_QUARTERS = (-68_000_000, 281_000_000)  # those of the years that Python's times can hold


def parts_of(local: Any) -> dict[str, Any]:
    """Return each part's place in `LABELS`, for one local time in microseconds or for an array."""
    months = np.asarray(local).astype("M8[us]").astype("M8[M]").astype(np.int64)
    hours = local // _HOUR
    return {"hour": hours % 24, "weekday": (hours // 24 + 3) % 7, "month": months % 12}


@functools.lru_cache(4096)
def offset(zone: str | None, quarter: int) -> int:
    """Return how many microseconds a zone is ahead of UTC, in one quarter hour since 1970."""
    if zone is None:
        return 0
    seconds = min(max(quarter, _QUARTERS[0]), _QUARTERS[1]) * QUARTER_HOUR // MICROSECONDS
    ahead = dt.datetime.fromtimestamp(seconds, ZoneInfo(zone)).utcoffset() or dt.timedelta()
    return ahead // dt.timedelta(microseconds=1)
