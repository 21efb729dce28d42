"""A file's columns against the ones that the settings name."""

from __future__ import annotations

import difflib
import reprlib
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from ocostream.core.arrays import Ints
from ocostream.errors import InputError
from ocostream.stream.job import Columns
from ocostream.stream.results import Reject
from ocostream_connectors.files.limits import MAX_COLUMNS


class Block(NamedTuple):
    """Rows as a format's reader hands them on. Each reject's `row` is its line."""

    columns: dict[str, pa.Array]
    lines: Ints
    rejects: Sequence[Reject] = ()


def folded(name: str) -> str:
    """Return what is left of a name when case and the spaces around it do not count."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


class Layout:
    """Which columns a file has, what each is called, and which are read."""

    def __init__(self, columns: Columns, label_time: str | None, baselines: Sequence[str]) -> None:
        self.target = columns.target
        self.verbatim = frozenset(filter(None, (columns.id, columns.key, *columns.categorical)))
        self.clocks = frozenset(filter(None, (columns.time, label_time)))
        self.quantities = frozenset(filter(None, (columns.target, columns.weight, *baselines)))
        self.roles = (
            self.clocks | self.quantities | frozenset(filter(None, (columns.id, columns.key)))
        )
        self._ignored = frozenset(columns.ignore) - self.roles
        self._named = self.roles | self.verbatim | self._ignored
        self._spellings = {folded(name): name for name in sorted(self._named)}
        self.names: dict[str, None] = {}
        self.notes: dict[str, str] = {}

    def admit(self, header: Sequence[str]) -> list[str | None]:
        """Return the name to read each column under, or None for one that is not read."""
        check_width(len(header))
        written = {name.strip() for name in header}
        names = [self._spelling(name, written) for name in header]
        seen = set()
        for name in filter(None, names):
            if name in seen and name not in self._ignored:
                raise InputError(f"two columns are named {name!r}; rename one")
            seen.add(name)
            self.names[name] = None
        check_width(len(self.names))
        if "" in names:
            self.notes[""] = "a column with no name is left out"
        return [name if name and name not in self._ignored else None for name in names]

    def note(self, name: str, remark: str) -> None:
        self.notes.setdefault(name, f"column {name!r} {remark}")

    def leave_out(self, name: str, holding: str) -> None:
        if name in self.roles:
            raise InputError(f"column {name!r} holds {holding}, and must hold numbers or text")
        self.note(name, f"holds {holding} and is left out")

    def check(self, *, complete: bool = True) -> None:
        """Refuse settings that name a column which is absent. `complete`: no more can appear."""
        for name in sorted(self._named - self.names.keys(), key=lambda n: (n != self.target, n)):
            others = {folded(other): other for other in self.names if other not in self._named}
            near = [others[match] for match in difflib.get_close_matches(folded(name), others, 1)]
            if near and (complete or name in self.roles):
                raise InputError(f"there is no column {name!r}; did you mean {near[0]!r}?")
            if complete or name in self.roles:
                raise InputError(f"there is no column {name!r} among {listing(list(self.names))}")
            hint = f"; did you mean {near[0]!r}?" if near else ""
            self.note(name, f"is not in the first rows{hint}")

    def _spelling(self, name: str, written: set[str]) -> str:
        if name in self._named:
            return name
        spelling = self._spellings.get(folded(name))
        return spelling if spelling and spelling not in written else name.strip()


def check_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"it has more than the limit of {MAX_COLUMNS:,} columns")


def listing(values: Sequence[str], most: int = 12) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(reprlib.repr, values[:most])) + more
