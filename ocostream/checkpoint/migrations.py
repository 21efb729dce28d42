"""Bring what any release stored up to date. No code outside this package knows an old format."""

from __future__ import annotations

from collections.abc import Mapping

from ocostream.checkpoint import format1, format2
from ocostream.checkpoint.codec import State
from ocostream.errors import NewerReleaseError

LEARNING_RULES = 3
"""The version of all that decides what a task makes of its rows. A release that changes any of it
raises this, since its replay of another release's journal would not rebuild that one's state."""


def refuse_newer_rules(rules: int) -> None:
    if rules > LEARNING_RULES:
        raise NewerReleaseError("it was learnt by the rules of a newer release; upgrade ocostream")


def upgraded_estimator(state: State) -> State:
    return format2.upgraded_estimator(format1.upgraded_estimator(state))


def upgraded_task(parts: Mapping[str, State]) -> Mapping[str, State]:
    """Return the very mapping if it is current. Otherwise each part is migrated as it is read."""
    return format2.upgraded_task(format1.upgraded_task(parts))
