"""Suggest what a misspelt name was meant to be."""

import difflib
from collections.abc import Collection

from ocostream_connectors.cli.terminal import abridged


def nearest(name: str, known: Collection[str]) -> str | None:
    folded = {candidate.strip().casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.strip().casefold(), folded, n=1, cutoff=0.65)
    return folded[matches[0]] if matches else None


def suggestion(name: str, known: Collection[str]) -> str:
    """Name the nearest match or, failing that, the choices."""
    if (match := nearest(name, known)) is not None:
        return f"did you mean {match!r}?"
    return f"the choices are {abridged(list(known), most=16)}"
