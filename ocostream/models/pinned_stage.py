"""What history, the network and the mix share: each holds one compiled value for each key."""

from __future__ import annotations

import abc
from collections.abc import Hashable
from typing import Generic, TypeVar

from ocostream.checkpoint import State, restore, to_state
from ocostream.compiler.arrays import Ints
from ocostream.compiler.pinned import Pinned
from ocostream.models.footprint import nest_bytes
from ocostream.models.stage import Shared, Stage

Model = TypeVar("Model")


class PinnedStage(Stage, Generic[Model]):
    """What its columns mean depends on the entities, so under others its models start afresh."""

    def __init__(self, shared: Shared, initial: State | None) -> None:
        super().__init__(shared, initial)
        self.models: Pinned[Model] = Pinned(self.start(0))
        self.models.clear()

    @abc.abstractmethod
    def start(self, size: int) -> Model:
        """Return a new model, with room for `size` rows if it keeps any."""

    def size_of(self, model: Model) -> int:
        return 0

    def settings(self) -> Hashable:
        return str(self.spec.entities)

    def add(self, state: State | None) -> None:
        if state is None or state["settings"] != self.settings():
            self.models.append(self.start(0))
            return
        restore(model := self.start(int(state["size"])), state["arrays"])
        self.models.append(model)

    def keep(self, numbers: Ints) -> None:
        self.models.keep(numbers)

    def state(self, number: int) -> State:
        model = self.models[number]
        return {"settings": self.settings(), "size": self.size_of(model), "arrays": to_state(model)}

    def bytes_of(self, number: int) -> int:
        return nest_bytes(self.models[number])
