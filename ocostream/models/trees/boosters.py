"""The trees of a set of models, and the work between rows that compiled loops hand back."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from ocostream.checkpoint import State, restore, stored, to_state
from ocostream.core.growth import carry_over
from ocostream.core.jit import Kernel
from ocostream.core.losses import KINDS, QUANTILE, Objective
from ocostream.core.pinned import Pinned
from ocostream.core.table import reindex
from ocostream.features import RawRow
from ocostream.models.footprint import nest_bytes
from ocostream.models.steps import LEARN, Steps, Work
from ocostream.models.targets import MAX_CLASSES
from ocostream.models.trees.booster import Booster, Capacity, booster
from ocostream.models.trees.columns import MAX_COLUMNS, admit
from ocostream.models.trees.derivatives import TreeLoss
from ocostream.models.trees.healing import heal
from ocostream.models.trees.regrowth import Workspace, plant, regrow, workspace
from ocostream.models.trees.window import WINDOW, recut_due
from ocostream.models.writer_lock import WriterLock

_TREES = stored("trees")
_BYTES_A_FEATURE = 128


class Boosters:
    """One booster for each model, in the same order. Each takes memory as its rows come.

    A tree is grown beside the forest, under `writing` alone, so no prediction waits for it.
    """

    def __init__(self, objective: Objective, max_features: int, lock: threading.RLock) -> None:
        self._lock, self.writing = lock, WriterLock(lock)
        kind = QUANTILE if objective.loss == "absolute" else KINDS[objective.loss]
        self._loss = TreeLoss(kind, float(objective.quantile))
        self._max_features = max_features + MAX_COLUMNS  # text columns are listed too
        self.pinned = Pinned(self._fresh(Capacity()))
        self.pinned.clear()
        self._entries: dict[str, Any] = {}  # weak, or river would count shared code as our memory

    def __getitem__(self, number: int) -> Booster:
        return self.pinned[number]

    def started(self, state: State | None, outputs: int = 1) -> Booster:
        """Return a new booster, or the one that `state` holds, for the caller to append."""
        if state is None:
            return self._fresh(Capacity(outputs=max(outputs, 1)))
        fields = _TREES.fields(state)
        capacity = Capacity(**fields["capacity"])
        most = Capacity(2 * self._max_features + 2**27, MAX_COLUMNS, WINDOW, MAX_CLASSES)
        if capacity.outputs != max(outputs, 1) or not all(
            0 <= size <= limit for size, limit in zip(capacity, most, strict=True)
        ):
            raise ValueError(f"the stored trees have the impossible size {capacity}")
        found = self._fresh(capacity)
        restore(found, fields["arrays"])
        reindex(found.columns.table)
        return found

    def state(self, number: int) -> State:
        found = self[number]
        return _TREES.tag({"capacity": found.capacity()._asdict(), "arrays": to_state(found)})

    def bytes_of(self, number: int) -> int:
        found = self[number]
        features = found.columns.table.size()  # the room for them depends on the batches
        return nest_bytes((found.window, found.forest)) + _BYTES_A_FEATURE * features

    def access(self, steps: Steps, start: int, stop: int) -> AbstractContextManager[object]:
        """Return the lock to hold while these steps are taken."""
        actions = steps.action
        learns = (actions[start] if stop == start + 1 else actions[start:stop].max()) >= LEARN
        return self.writing if learns else self._lock

    def run(
        self, loop: Kernel[..., Any], works: Pinned[Work], start: int, stop: int, *more: object
    ) -> None:
        """Run a loop over steps. It stops after a step that `leaves_work`, or before one that
        lacks room, and returns the next step and which of the two it was.
        """
        steps, rows = works[0][:2]
        while start < stop:
            arguments = (self.pinned, works, start, stop, *more)
            with self._lock:
                start, lacks_room = self._bound(loop, arguments)(*arguments)
            if start < 0:
                return
            if lacks_room:
                self._make_room(int(steps.model[start]), rows.row(steps.row[start]))
            else:
                self._catch_up(int(steps.model[start - 1]))

    def add_outputs(self, number: int, outputs: int) -> None:
        self._resize(number, outputs=outputs)
        self[number].columns.totals["has_candidates"] = True

    def _make_room(self, number: int, raw: RawRow) -> None:
        old = self[number]
        features, _, rows, _ = old.capacity()
        if not old.columns.has_room(raw):
            needed = old.columns.table.size() + 2 * len(raw.keys)
            features = min(max(needed, 2 * features), self._max_features)
        if old.age() == rows:
            rows = min(max(2 * rows, Capacity().rows), WINDOW)
        self._resize(number, features=features, rows=rows)

    def _catch_up(self, number: int) -> None:
        found = self[number]
        if found.columns.totals[0]["has_candidates"] or not found.columns.width():
            with self._lock:
                admit(found.columns, len(found.window.margins))
                self._resize(number, width=found.columns.width())
        if (found := self[number]).totals[0]["is_stale"]:
            with self._lock:
                heal(found)
        if found.is_due():
            recut_due(found.window, found.age())
            arguments = (self.pinned, number, _workspaces.with_room(len(found.window.margins)))
            self._bound(regrow, arguments)(*arguments)
            with self._lock:
                plant(self[number])

    def _resize(self, number: int, **sizes: int) -> None:
        old = self[number]
        capacity = old.capacity()._replace(**sizes)
        if capacity != old.capacity():
            larger = carry_over(old, self._fresh(capacity))
            reindex(larger.columns.table)
            with self._lock:
                self.pinned[number] = larger

    def _fresh(self, capacity: Capacity) -> Booster:
        return booster(self._loss, self._max_features, capacity)

    def _bound(self, kernel: Any, arguments: tuple[object, ...]) -> Callable[..., Any]:
        if kernel.__name__ not in self._entries:
            self._entries[kernel.__name__] = weakref.ref(kernel.bind(*arguments))
        return self._entries[kernel.__name__]()  # type: ignore[no-any-return]


class _Workspaces(threading.local):
    """All the models that a thread runs share one workspace."""

    pinned: Pinned[Workspace] | None = None

    def with_room(self, outputs: int) -> Pinned[Workspace]:
        if self.pinned is None or len(self.pinned[0].slopes) < outputs:
            self.pinned = Pinned(workspace(outputs))
        return self.pinned


_workspaces = _Workspaces()
