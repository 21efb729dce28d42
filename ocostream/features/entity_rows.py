"""When each event happened, and to which entities."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ocostream.compiler.arrays import Ints
from ocostream.features.keys import category_key, column_key

NO_TIME = -(2**62)
NO_ID = 0

Entity = tuple[str, ...]
"""The columns that together name a card, a user or a station."""


class EntityRows(NamedTuple):
    times: Ints
    """In microseconds since 1970, or NO_TIME."""
    ids: Ints
    """By row and by each of `id_columns`: what `id_key` gives."""

    def take(self, rows: NDArray[Any]) -> EntityRows:
        return EntityRows(self.times[rows], self.ids[rows])


def entity_name(entity: Entity) -> str:
    return ",".join(entity)


def id_columns(entities: Sequence[Entity]) -> list[str]:
    return sorted({name for entity in entities for name in entity})


def id_key(column: str, text: str | None) -> int:
    return NO_ID if text is None else category_key(column_key(column), text)


def naming_features(entities: Sequence[Entity]) -> Ints:
    """Return the keys of the columns, and of the crosses, whose values name whole entities."""
    return np.array([column_key("*".join(entity)) for entity in entities], np.int64)
