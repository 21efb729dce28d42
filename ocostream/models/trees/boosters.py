"""What both stages of trees do: hold boosters, and do the work that their loops hand back."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ocostream.checkpoint import State, restore, stored, to_state
from ocostream.compiler.arrays import Ints
from ocostream.compiler.jit import Kernel
from ocostream.compiler.pinned import Pinned
from ocostream.core.growth import carry_over
from ocostream.core.losses import KINDS, QUANTILE
from ocostream.core.table import ABSENT, reindex
from ocostream.features import RawRow
from ocostream.models.explanations.contributions import Contributions
from ocostream.models.footprint import nest_bytes
from ocostream.models.stage import Shared, Stage
from ocostream.models.steps import StepBatch
from ocostream.models.targets import MAX_CLASSES
from ocostream.models.trees.booster import OFFSET_SHARE, Booster, Capacity, booster
from ocostream.models.trees.columns import MAX_COLUMNS, admit, spans
from ocostream.models.trees.derivatives import TreeLoss
from ocostream.models.trees.healing import heal
from ocostream.models.trees.paths import parts_by_column
from ocostream.models.trees.regrowth import Workspace, plant, regrow, workspace
from ocostream.models.trees.window import WINDOW, recut_due

_TREES = stored("trees")
_BYTES_A_FEATURE = 128


class BoosterStage(Stage):
    """One booster for each model. Each takes memory as its rows come.

    A tree is grown beside the forest, without the lock, so no prediction waits for it.
    """

    name = "trees"
    needs_names = learns_unlocked = True

    def __init__(self, shared: Shared, initial: State | None) -> None:
        super().__init__(shared, initial)
        objective = self.spec.objective
        kind = QUANTILE if objective.loss == "absolute" else KINDS[objective.loss]
        self._loss = TreeLoss(kind, float(objective.quantile))
        self._max_features = self.spec.max_features + MAX_COLUMNS  # text columns are listed too
        self.boosters: Pinned[Booster] = Pinned(self._fresh(Capacity()))
        self.boosters.clear()
        self._entries: dict[str, Any] = {}  # weak, or river would count shared code as our memory

    def add(self, state: State | None) -> None:
        self.boosters.append(self._fresh(Capacity()) if state is None else self._restored(state))

    def keep(self, numbers: Ints) -> None:
        self.boosters.keep(numbers)

    def _restored(self, state: State) -> Booster:
        fields = _TREES.fields(state)
        capacity = Capacity(**fields["capacity"])
        most = Capacity(2 * self._max_features + 2**27, MAX_COLUMNS, WINDOW, MAX_CLASSES)
        if capacity.outputs < 1 or not all(
            0 <= size <= limit for size, limit in zip(capacity, most, strict=True)
        ):
            raise ValueError(f"the stored trees have the impossible size {capacity}")
        found = self._fresh(capacity)
        restore(found, fields["arrays"])
        reindex(found.columns.table)
        return found

    def state(self, number: int) -> State:
        found = self.boosters[number]
        return _TREES.tag({"capacity": found.capacity()._asdict(), "arrays": to_state(found)})

    def bytes_of(self, number: int) -> int:
        found = self.boosters[number]
        features = found.columns.table.size()  # the room for them depends on the batches
        return nest_bytes((found.window, found.forest)) + _BYTES_A_FEATURE * features

    def with_trees(self, number: int, linear: Contributions) -> Contributions:
        """Give what each split changed to the column that it split on, for the row just predicted.

        A split on a linear margin goes to the columns that moved that margin the way it went.
        """
        booster, count = self.boosters[number], len(linear.base)
        if not (scale := booster.output_scale()):
            return linear
        splits, roots = parts_by_column(booster.forest, booster.trees(), booster.scratch_row[None])
        splits, sources = scale * splits[0, :, :count], list(spans(booster.columns))
        parts = np.array([splits[span].sum(axis=0) for _, span in sources]).reshape(-1, count)
        columns = [self.lexicon.column(key) for key, _ in sources]
        trees = Contributions(columns, parts, scale * roots[:count])
        total = linear.times(1.0 - booster.has_classes() * (1.0 - OFFSET_SHARE) * scale)
        for k, place in enumerate(booster.columns.margins[:count].tolist()):
            if place != ABSENT:
                moves = linear.parts[:, k]
                pushes = np.maximum(moves * np.sign(moves.sum()), 0.0)
                if pushes.any():
                    total.parts[...] += np.outer(pushes / pushes.sum(), splits[place])
                else:
                    total.base[...] += splits[place]
        return total.plus(trees).merged()

    def _run(
        self, loop: Kernel[..., Any], batches: Pinned[StepBatch[Any]], start: int, stop: int
    ) -> None:
        """Run a loop over steps. It stops after a step that `leaves_work`, or before one that
        lacks room, and returns the next step and how many outputs that needs room for, or else 0.
        """
        steps, rows = batches[0][:2]
        while start < stop:
            with self.lock:
                arguments = (self.boosters, batches, start, stop, self.lexicon.sources())
                start, outputs = self._bound(loop, arguments)(*arguments)
            if start < 0:
                return
            if outputs:
                self._make_room(int(steps.model[start]), rows.row(steps.row[start]), outputs)
            else:
                self._catch_up(int(steps.model[start - 1]))

    def _make_room(self, number: int, raw: RawRow, outputs: int) -> None:
        old = self.boosters[number]
        features, _, rows, _ = old.capacity()
        if not old.columns.has_room(raw):
            needed = old.columns.table.size() + 2 * len(raw.keys)
            features = min(max(needed, 2 * features), self._max_features)
        if old.age() == rows:
            rows = min(max(2 * rows, Capacity().rows), WINDOW)
        if outputs > old.capacity().outputs:  # its margin may be worth a column
            old.columns.totals["has_candidates"] = True
        self._resize(number, features=features, rows=rows, outputs=outputs)

    def _catch_up(self, number: int) -> None:
        found = self.boosters[number]
        if found.columns.totals[0]["has_candidates"] or not found.columns.width():
            with self.lock:
                admit(found.columns, len(found.window.margins))
                self._resize(number, width=found.columns.width())
        if (found := self.boosters[number]).totals[0]["is_stale"]:
            with self.lock:
                heal(found)
        if found.is_due():
            recut_due(found.window, found.age())
            arguments = (self.boosters, number, _workspaces.with_room(len(found.window.margins)))
            self._bound(regrow, arguments)(*arguments)
            with self.lock:
                plant(self.boosters[number])

    def _resize(self, number: int, **sizes: int) -> None:
        old = self.boosters[number]
        capacity = old.capacity()._replace(**sizes)
        if capacity != old.capacity():
            larger = carry_over(old, self._fresh(capacity))
            reindex(larger.columns.table)
            with self.lock:
                self.boosters[number] = larger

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
