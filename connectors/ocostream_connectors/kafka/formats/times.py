"""A feature that holds ISO 8601 text is seconds since 1970, as it is in a file."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc

from ocostream.stream import cells

_ISO_8601 = "^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9:.,]+(?:Z|[+-][0-9:]+)?)?"

is_time = re.compile(_ISO_8601).fullmatch


def count_times(text: pa.Array) -> int:
    return int(pc.match_substring_regex(text, f"{_ISO_8601}$").true_count)


def as_seconds(text: pa.Array) -> pa.Array:
    """Return times as numbers. A date that does not exist is missing."""
    times = cells.as_times(text)[0]
    return pa.array(times / cells.MICROSECONDS, mask=times == cells.NO_TIME)
