"""The models of one estimator or one task, kept ready for the compiled loop."""

from __future__ import annotations

import copy
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar, cast

import numpy as np

from ocostream.checkpoint import State, restore, stored, to_state
from ocostream.core.arrays import Floats, Ints
from ocostream.core.growth import carry_over
from ocostream.core.jit import is_native
from ocostream.core.pinned import Original, Pinned
from ocostream.core.table import estimate_unseen, reindex
from ocostream.features import Lexicon, RawRows
from ocostream.models.footprint import Footprint
from ocostream.models.steps import (
    FITS_IN_CACHE,
    LEARN,
    MARGIN,
    PREDICT,
    PREDICTION,
    CompiledModel,
    ModelSpec,
    Steps,
    Work,
    counts_of,
    pin,
    run_steps,
)

Key = str | None
_WeakLoop = Callable[[], Callable[..., tuple[int, int, int]]]
Other = TypeVar("Other", bound="ModelSet")
NO_MODEL = -1
_FIRST_SIZE = 8
_LARGEST_COPIED = 248  # sizes up to this are multiples of the first, so that many models share each
_MODEL = stored("model")


class ModelSet:
    """Models of one spec, numbered in the order their keys were met. A lone model's key is None.

    A new key starts from its state in `inherited`, or else from `initial`, or else from nothing.
    Inherited states wait until their key is met, since it may belong to another shard.
    Hold `lock` to read a model: even a prediction writes to its scratch arrays.
    """

    needs_names = False
    """Whether the lexicon must know a row's names before the row is learnt."""

    def __init__(self, spec: ModelSpec, initial: State | None = None) -> None:
        self.spec, self.initial = spec, initial
        self.lexicon = Lexicon(spec.max_features)
        self.keys: list[Key] = []
        self.inherited: dict[Key, State] = {}
        self.lock = threading.RLock()
        self._numbers: dict[Key, int] = {}
        self._footprint = Footprint(spec)
        self._checks_width = spec.recipe.visits_every_weight
        self._models = Pinned(self._fresh(_FIRST_SIZE))
        self.served_width = self._models[0].served_width()
        self.brief_width = self.served_width  # enough where no label comes late
        self._is_native = is_native(self._models[0])
        self._originals: dict[int | None, Original[CompiledModel]] = {}  # None is `initial`
        self._newcomer: ModelSet | None = None
        self._models.clear()
        self._loop: _WeakLoop | None = None  # weak, or river would count shared code as our memory

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, number: int) -> CompiledModel:
        return self._models[number]

    def __contains__(self, key: Key) -> bool:
        return key in self._numbers or key in self.inherited

    def __reduce__(self) -> tuple[Any, ...]:
        states = {key: self.state(number) for number, key in enumerate(self.keys)}
        return type(self), (self.spec, self.initial), (self.lexicon, self.inherited, states)

    def __setstate__(self, held: tuple[Lexicon, dict[Key, State], dict[Key, State]]) -> None:
        self.lexicon, self.inherited, states = held
        for key, state in states.items():
            self.add(key, state)

    def number(self, key: Key) -> int:
        return self._numbers.get(key, NO_MODEL)

    def add(self, key: Key, state: State | None = None) -> int:
        """Give a new key its model, from `state` if that is given, and return its number."""
        state = self.inherited.get(key, self.initial) if state is None else state
        with self.lock:
            self._append(state)
            self.inherited.pop(key, None)
            self._numbers[key] = len(self.keys)
            self.keys.append(key)
        return self._numbers[key]

    def keep(self, numbers: Ints) -> None:
        """Remove all models but these, which are numbered anew in this order."""
        with self.lock:
            self._keep(numbers)
            self.keys = [self.keys[number] for number in numbers]
            self._numbers = {key: number for number, key in enumerate(self.keys)}

    def bytes_of(self, number: int) -> int:
        """Return about how much memory one model takes, the same however its rows were batched."""
        return self._footprint.bytes_for(self._counts(number)[1])

    def state(self, number: int) -> State:
        with self.lock:
            model = self._models[number]
            return _MODEL.tag({"size": len(model.table().keys), "arrays": to_state(model)})

    def examples(self, number: int) -> int:
        """Return how many rows one model has learnt."""
        return self._counts(number)[0]

    def feature_keys(self, number: int) -> Ints:
        """Return the keys of the features that have weights of their own in one model."""
        table = self._models[number].table()
        return table.keys[: min(table.size(), self.spec.max_features)]

    def expect_classes(self, count: int) -> None:
        """Take note of how many classes the labels may name, if that can change."""

    def margins(self, served: Floats, labels: Floats) -> Floats:
        """Return the margins from which the target tells each row's loss."""
        return served[:, MARGIN]

    def linear_predictions(self, served: Floats, labels: Floats) -> Floats:
        """Return what each row would have been served without trees."""
        return served[:, PREDICTION]

    def holder_of(self, key: Key) -> tuple[ModelSet, int]:
        """Return a set that holds the model which this key has, or would get, and its number."""
        number = self.number(key)
        return (self._unmet(key), 0) if number == NO_MODEL else (self, number)

    def copy_of(self, key: Key) -> Self:
        """Return a set that holds only a copy of the model which this key has, or would get."""
        lone = self._lone(key)
        lone.lexicon = self.lexicon.part(lone.feature_keys(0))
        return lone

    def copy_as(self, kind: type[Other], spec: ModelSpec | None = None) -> Other:
        """Return a copy of a set's lone model in a set of another kind, with or without trees."""
        models = kind(spec or self.spec)
        models.add(None, self.state(0))
        models.lexicon = copy.deepcopy(self.lexicon)
        return models

    def descendants(self) -> Self:
        """Return an empty set whose models will start as copies of this set's lone model."""
        models = type(self)(self.spec, self.state(0) if self.examples(0) else None)
        models.lexicon = copy.deepcopy(self.lexicon)
        return models

    def run(
        self, rows: RawRows, steps: Steps, labels: Floats, weights: Floats, served: Floats
    ) -> int:
        """Run the steps in order. `labels`, `weights` and `served` are indexed by row.

        Return the step after the last that brought a new feature, or 0.
        """
        count = len(steps.row)
        if count == 0:
            return 0
        row, model = (np.require(indices, np.int64, ["C", "W"]) for indices in steps[:2])
        action = np.require(steps.action, np.int8, ["C", "W"])
        labels, weights = (np.require(array, float, ["C", "W"]) for array in (labels, weights))
        # The loop checks neither a type nor an index.
        n_rows = min(rows.n_rows(), len(labels), len(weights), len(served))
        if not (len(model) == len(action) == count and row.min() >= 0 and row.max() < n_rows):
            raise IndexError("a step names a row that is not there")
        if not 0 <= model.min() <= model.max() < len(self):
            raise IndexError("a step names a model that is not there")
        is_brief = served.shape[1] < self.served_width
        if is_brief and (served.shape[1] < self.brief_width or (action == LEARN).any()):
            raise ValueError(f"served needs {self.served_width} columns")
        work = Work(Steps(row, model, action), rows, labels, weights, served)
        return self.run_pinned(pin(work), 0, count)

    def run_pinned(self, works: Pinned[Work], start: int, stop: int) -> int:
        """Do as `run` does, on work whose indices are known to be sound."""
        if self._checks_width:
            self._check_width(works[0], start, stop)
        return self.take_steps(works, start, stop)

    def take_steps(self, works: Pinned[Work], start: int, stop: int) -> int:
        """Run the loop with no check, growing models as it asks."""
        self.lock.acquire()  # on a lone row, `with` would cost half as much as the prediction
        try:
            loop = (self._loop or self._bind(works))()
            start, settled, size = loop(self._models, works, start, stop)
            while start < stop:
                self._grow(works[0], start, size)
                start, later, size = loop(self._models, works, start, stop)
                settled = later or settled
        finally:
            self.lock.release()
        return settled

    def score(self, rows: RawRows, keys: Sequence[Key], codes: Ints) -> Floats:
        """Return what row t would be served by the model of `keys[codes[t]]`. Nothing changes."""
        served, unused = np.empty((len(codes), self.brief_width)), np.zeros(len(codes))

        def predict(models: ModelSet, wanted: Ints, numbers: Ints) -> None:
            actions = np.full(len(wanted), PREDICT, np.int8)
            models.run(rows, Steps(wanted, numbers, actions), unused, unused, served)

        numbers = np.array([self.number(key) for key in keys], np.int64)[codes]
        unmet = numbers == NO_MODEL
        predict(self, np.flatnonzero(~unmet), numbers[~unmet])
        if not unmet.any():
            return served
        starts = np.array([k if key in self.inherited else -1 for k, key in enumerate(keys)], int)
        for start in np.unique(starts[codes[unmet]]):
            wanted = np.flatnonzero(unmet & (starts[codes] == start))
            predict(self._unmet(keys[codes[wanted[0]]]), wanted, np.zeros_like(wanted))
        return served

    def _append(self, state: State | None) -> None:
        if state is None:
            self._put(len(self._models), _FIRST_SIZE)
        elif state is self.initial:
            self._put(len(self._models), None)
        else:
            self._models.append(self._restored(state))

    def _put(self, number: int, size: int | None) -> None:
        """Put a fresh model of this size in place, or with None one that starts from `initial`.

        Building a model takes far longer than copying one, so a set of several copies.
        """

        def build() -> CompiledModel:
            return self._fresh(size) if size else self._restored(self.initial or {})

        is_lone = number == 0 and len(self._models) <= 1
        if is_lone or not self._is_native or (size or 0) > _LARGEST_COPIED:
            self._models[number] = build()
            return
        if size not in self._originals:
            self._originals[size] = Original(build())
        self._models.put_copy(number, self._originals[size])

    def _counts(self, number: int) -> tuple[int, int, int]:
        with self.lock:  # compiled code checks no index
            return counts_of(self._models, range(len(self._models))[number])

    def _unmet(self, key: Key) -> ModelSet:
        """Return a set of the model that a new key would get. Most share one, from `initial`."""
        if key in self.inherited:
            return self._lone(key)
        with self.lock:
            self._newcomer = self._newcomer or self._lone(key)
        return self._newcomer

    def _lone(self, key: Key) -> Self:
        lone, number = type(self)(self.spec, self.initial), self.number(key)
        lone.add(None, self.inherited.get(key) if number == NO_MODEL else self.state(number))
        lone.initial, lone.lexicon = None, self.lexicon
        return lone

    def _keep(self, numbers: Ints) -> None:
        self._models.keep(numbers)

    def _bind(self, works: Pinned[Work]) -> _WeakLoop:
        self._loop = cast(_WeakLoop, weakref.ref(run_steps.bind(self._models, works, 0, 0)))
        return self._loop

    def _check_width(self, work: Work, start: int, stop: int) -> None:
        rows, steps = work.rows, work.steps
        if (steps.action[start:stop] & LEARN).any():
            known = self._models[steps.model[start]].table().size()
            size = max(known, len(set(rows.keys[: rows.starts[-1]].tolist())))
            listed = rows.starts[-1] / rows.n_rows()
            self.spec.recipe.check_width(min(size, self.spec.max_features), listed)

    def _fresh(self, size: int) -> CompiledModel:
        return self.spec.start(min(size, self.spec.largest_size))

    def _grow(self, work: Work, step: int, size: int) -> None:
        number = int(work.steps.model[step])
        examples, known, old_size = self._counts(number)
        if size > FITS_IN_CACHE and len(self) == 1:  # a large copy is dear: grow once for a batch
            keys = work.rows.keys[: work.rows.starts[-1]]
            unseen = estimate_unseen(self._models[number].table(), keys)
            size += min(unseen, max(self.spec.max_features - known, 0)) * 11 // 10
        size = max(size, old_size * 3 // 2)
        old = self._models[number] if examples else None
        self._put(number, size + -size % _FIRST_SIZE if size < _LARGEST_COPIED else size)
        if old is not None:
            reindex(carry_over(old, self._models[number]).table())

    def _restored(self, state: State) -> CompiledModel:
        fields = _MODEL.fields(state)
        size = fields["size"]
        if not (isinstance(size, int) and 0 < size <= self.spec.largest_size):
            raise ValueError(f"the stored model has the impossible size {size!r}")
        model = self._fresh(size)
        restore(model, fields["arrays"])
        reindex(model.table())
        return model
