"""Envelopes that are known by their fields, for advice on `root`."""

from __future__ import annotations

from collections.abc import Collection

from ocostream.errors import InputError
from ocostream.schema.names import ColumnSelector

# Where the event lies, a field beside it, and who writes them. The most particular comes first.
_ENVELOPES = (
    ("payload.after", "payload.op", "Debezium's"),
    ("after", "op", "Debezium's"),
    ("payload", "schema", "Kafka Connect's"),
    ("data", "specversion", "CloudEvents'"),
    ("data", "database", "Maxwell's"),
)


class EnvelopeError(InputError):
    """The events lie at `root`, and the settings do not say so."""

    def __init__(self, message: str, root: str) -> None:
        super().__init__(message)
        self.root = root


def refuse_envelope(selector: ColumnSelector, columns: Collection[str]) -> None:
    """Raise if these columns, which lack the target, are those of an envelope."""

    def has(field: str) -> bool:
        return any(f"{name}.".startswith(f"{field}.") for name in columns)

    for inner, beside, whose in _ENVELOPES:
        if has(inner) and has(beside) and not selector.columns.target.startswith(f"{inner}."):
            root = ".".join([*selector.root, inner])
            # Maxwell puts a deleted row where an event would be.
            risk = ", and keep its deletes out, which would be learnt" * (whose == "Maxwell's")
            raise EnvelopeError(
                f"the events are in {whose} envelope; "
                f'set `root = "{root}"` under [columns] (--root {root}){risk}',
                root,
            )
