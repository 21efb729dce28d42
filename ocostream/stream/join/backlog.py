"""The events whose wait is not over, in one set of arrays that the models read in place."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ocostream.checkpoint import State
from ocostream.compiler.arrays import Ints
from ocostream.features import RawRows, concat_rows
from ocostream.features.raw import filter_values, starts_of
from ocostream.meter.block import rearranged
from ocostream.meter.reading import PREVIOUS
from ocostream.models.model_set import NO_MODEL, ModelSet
from ocostream.models.served import Served, fitted, unserved
from ocostream.stream.join.blocks import (
    block_numbers,
    block_span,
    changed_blocks,
    stored_blocks,
    stored_field,
)
from ocostream.stream.process.events import Events
from ocostream.stream.state.parts import StoredTask

_STORED = {"models": np.int64, "weights": float, "baselines": float}


class Backlog:
    """Holds the events at the positions `live`. Row 0 of `events` is the position `first`."""

    _buffers: Events

    def __init__(self, models: ModelSet, baselines: Sequence[str]) -> None:
        self._models, self._layout, self._baselines = models, models.layout, baselines
        self.live = self._saved = range(0)
        self._allocate(0, 0)

    @property
    def events(self) -> Events:
        return self._slice(range(self.first, self.live.stop))

    @property
    def live_events(self) -> Events:
        return self._slice(self.live)

    def append(self, events: Events) -> None:
        if (layout := self._models.layout) is not self._layout:  # a class has been met
            served = fitted(layout, self._buffers.served, len(self._buffers.models))
            self._buffers, self._layout = self._buffers._replace(served=served), layout
        # Which gaps a row lists depends on its batch, and its size here may end another's wait.
        events = events._replace(rows=_without_gaps(events.rows))
        rows, buffer, used = events.rows, self._buffers, self.live.stop - self.first
        n_rows, n_values = rows.n_rows(), int(rows.starts[-1] - rows.starts[0])
        filled = buffer.rows.starts[used]
        if used + n_rows > len(buffer.models) or filled + n_values > len(buffer.rows.values):
            kept = self._slice(self.live)
            n_values += int(filled - kept.rows.starts[0])
            # Growing by half keeps the copying linear. Released events are not copied.
            self._allocate(3 * (len(self.live) + n_rows) // 2, 3 * n_values // 2)
            self._write(kept)
        self._write(events)

    def release(self, position: int) -> None:
        """Give up the events before `position`. They stay readable until the next append."""
        self.live = range(position, self.live.stop)

    def erase(self, indices: Ints) -> None:
        """Blank some of the live events. Each keeps its position."""
        events = self.live_events
        for index in indices:
            events.rows.row(index).values[:] = np.nan
        for column in (events.weights, *events.served.values()):
            column[indices] = 0.0
        events.baselines[indices] = np.nan
        self._allocate(0, 0)
        self.append(events)

    def parts_if_served(self, served: Served) -> dict[str, State]:
        parts = {}
        for name, number in zip(self.part_names(), block_numbers(self.live), strict=True):
            rows = np.array(block_span(number, self.live)) - self.live.start
            parts[name] = {**(self.part(name) or {}), "served": dict(served.take(rows))}
        return parts

    def part_names(self) -> list[str]:
        return [f"events.rows/{number}" for number in block_numbers(self.live)]

    def take_changes(self) -> list[str]:
        changed, self._saved = changed_blocks(self._saved, self.live), self.live
        return [f"events.rows/{number}" for number in changed]

    def part(self, name: str) -> State | None:
        span = block_span(int(name.partition("/")[2]), self.live)
        if not span:
            return None
        events = self._slice(span)
        rows = concat_rows([events.rows])
        # Most keys repeat from row to row, so each is stored once.
        keys, codes = np.unique(rows.keys, return_inverse=True)
        return {
            "sizes": np.diff(rows.starts).astype(np.int32),
            "keys": keys,
            "codes": codes.astype(np.min_scalar_type(len(keys))),
            "values": rows.values,
            **{field: getattr(events, field).copy() for field in _STORED},
            "served": {name: column.copy() for name, column in events.served.items()},
        }

    def restore(self, span: range, stored: StoredTask) -> None:
        self.live, self._saved = range(span.start, span.start), span
        self._allocate(0, 0)
        blocks = stored_blocks(stored.parts, "events.rows", span)
        for number, block in zip(block_numbers(span), blocks, strict=True):
            self.append(self._read_block(block, len(block_span(number, span)), stored))

    def _read_block(self, block: State, count: int, stored: StoredTask) -> Events:
        fields = {name: stored_field([block], name, kind, count) for name, kind in _STORED.items()}
        names = [*stored.job.baselines, PREVIOUS]
        fields["baselines"] = rearranged(fields["baselines"], names, self._baselines)
        columns = {
            name: stored_field([block["served"]], name, None, count)
            for name in block["served"]
            if name.partition(".")[0] not in stored.changed_stages
        }
        if not columns.keys() >= self._models.base.columns(0).keys():
            raise ValueError("the pending rows were served by another model")
        served = fitted(self._models.layout, columns, count)
        sizes = stored_field([block], "sizes", np.int64, count)
        models = fields["models"]
        if sizes.min() < 0 or not NO_MODEL <= models.min() <= models.max() < len(self._models):
            raise ValueError("the pending rows are out of range")
        starts = starts_of(sizes)
        keys = block["keys"][stored_field([block], "codes", np.int64, starts[-1])]
        rows = RawRows(starts, keys, stored_field([block], "values", float, starts[-1]))
        return Events(rows, labels=np.full(count, np.nan), served=served, **fields)

    def _allocate(self, n_rows: int, n_values: int) -> None:
        self.first = self.live.start
        self.live = range(self.first, self.first)
        self._buffers = Events(
            RawRows(np.zeros(n_rows + 1, int), np.empty(n_values, int), np.empty(n_values)),
            np.empty(n_rows, int),
            np.empty(n_rows),
            np.empty(n_rows),
            unserved(self._layout, n_rows, has_late_labels=True),
            np.empty((n_rows, len(self._baselines))),
        )

    def _write(self, events: Events) -> None:
        source, target = events.rows, self._buffers.rows
        start, count = self.live.stop - self.first, source.n_rows()
        values = slice(source.starts[0], source.starts[-1])
        starts = source.starts + (target.starts[start] - values.start)
        target.starts[start : start + count + 1] = starts
        keys = target.keys[starts[0] : starts[-1]]
        if source.shared_keys:
            keys.reshape(count, len(source.keys))[:] = source.keys
        else:
            keys[:] = source.keys[values]
        target.values[starts[0] : starts[-1]] = source.values[values]
        for buffer, field in zip(self._buffers.columns(), events.columns(), strict=True):
            buffer[start : start + count] = field
        self.live = range(self.live.start, self.live.stop + count)

    def _slice(self, span: range) -> Events:
        start, stop = span.start - self.first, span.stop - self.first
        rows = self._buffers.rows
        rows = RawRows(rows.starts[start : stop + 1], rows.keys, rows.values)
        return self._buffers.with_rows(rows, slice(start, stop))


def _without_gaps(rows: RawRows) -> RawRows:
    is_given = np.isfinite(rows.values[rows.starts[0] : rows.starts[-1]])
    return rows if is_given.all() else filter_values(rows, is_given)
