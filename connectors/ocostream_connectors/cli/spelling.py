"""Suggest what a misspelt name was meant to be."""

import difflib
from collections.abc import Collection

_MOST_LISTED = 12


def nearest(name: str, known: Collection[str]) -> str | None:
    folded = {candidate.strip().casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.strip().casefold(), folded, n=1, cutoff=0.65)
    return folded[matches[0]] if matches else None


def suggestion(name: str, known: Collection[str]) -> str:
    """Name the nearest match or, failing that, the choices."""
    if (match := nearest(name, known)) is not None:
        return f"did you mean {match!r}?"
    listed = ", ".join(map(repr, list(known)[:_MOST_LISTED]))
    more = len(known) - _MOST_LISTED
    return f"the choices are {listed}{f' and {more} more' if more > 0 else ''}"
