"""The mean prediction and the share flagged, and how long it is since anything was learnt."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ocostream.arrow.buffers import Mask
from ocostream.checkpoint import State, stored
from ocostream.compiler.arrays import Floats, Records, records
from ocostream.compiler.jit import compiled, inlined, kernel
from ocostream.core.limits import LARGEST_LABEL
from ocostream.core.vectors import bounded
from ocostream.meter.alarms.spells import NEW_NORMAL, end_spell, no_spells, usual_length
from ocostream.meter.block import BLOCK
from ocostream.meter.reading import PREDICTION_DEVIATIONS
from ocostream.models.steps import PREDICT, Steps

_ANSWERS = stored("answers")
_SETTLING = 8  # blocks, before which too little is known of how they vary
_MEMORY = 256  # blocks
# However steady the blocks, it takes one row's deviation to shift a mean, and 10 points a share.
_OF_ONE_ROW, _LEAST_SHARE = 1.0 / PREDICTION_DEVIATIONS, 0.1 / PREDICTION_DEVIATIONS
_USUAL_GAPS = 20  # labels that come at random pause this long once in e^20
_FEW_EXAMPLES, _RAREST = 16, 5000  # until it has had these, one row in so many may have a label
_PREDICTION, _FLAGGED, _UNLEARNT, _KINDS = range(4)

_LEVEL = (
    *("offsets", "squares"),  # sums over this block, from `centre`
    *("blocks", "centre", "between", "within"),  # the usual blocks' mean and two variances
    *("latest", "latest_within", "is_held", "shift", "odd_rows"),  # the last whole block
)


@compiled
class _Figures(NamedTuple):
    counts: Records
    levels: Records
    """Of the prediction and of being flagged."""
    spells: Records


class Answers:
    """The figures are the same however the rows are batched."""

    def __init__(self, *, is_trained: bool) -> None:
        self._settled_after = 0 if is_trained else BLOCK  # examples
        self._figures = _Figures(
            records(1, rows=0.0, examples=0.0, learnt_at=0.0, is_settled=0.0),
            records(2, **dict.fromkeys(_LEVEL, 0.0)),
            no_spells(_KINDS),
        )

    @property
    def counts(self) -> tuple[int, int]:
        """How many rows were served, and how many learnt."""
        return int(self._figures.counts[0].rows), int(self._figures.counts[0].examples)

    @property
    def latest(self) -> list[float] | None:
        """The mean prediction and the share flagged in the last whole block, or so far."""
        levels, rows = self._figures.levels, self.counts[0]
        means = levels["latest"] if rows >= BLOCK else levels["offsets"] / max(rows, 1)
        return means.tolist() if rows else None

    @property
    def shift(self) -> float:
        """How far either is from the usual, in deviations between blocks."""
        return float(self._figures.levels["shift"].max())

    @property
    def is_overdue(self) -> bool:
        """Whether far more rows than usual have been served since the last example."""
        rows, examples, learnt_at, _ = self._figures.counts[0].item()
        gap = max(learnt_at / max(examples, 1.0), _RAREST * (examples < _FEW_EXAMPLES))
        usual = usual_length(self._figures.spells[_UNLEARNT], learnt_at)
        return bool(rows - learnt_at > max(BLOCK, _USUAL_GAPS * gap, usual))

    def observe(self, steps: Steps, is_learnt: Mask, predictions: Floats, flags: Mask) -> None:
        """Follow the steps, given the predictions that they made. `flags` may be empty."""
        _observe(self._figures, steps.action, is_learnt, predictions, flags, self._settled_after)

    def state(self) -> State:
        arrays = {name: array.copy() for name, array in self._arrays().items()}
        return _ANSWERS.tag(arrays)

    def restore(self, state: State) -> None:
        arrays = self._arrays()
        for name, values in _ANSWERS.fields(state).items():
            arrays[name][:] = np.asarray_chkfinite(values)

    def start_afresh(self) -> None:
        """Forget what is usual, as the answers are about to change on purpose."""
        for name in ("blocks", "is_held", "shift", "odd_rows"):
            self._figures.levels[name] = 0.0
        self._figures.counts["is_settled"] = 0.0

    def _arrays(self) -> dict[str, Any]:
        return {name: array[name] for array in self._figures for name in array.dtype.names or ()}


@kernel
def _observe(
    figures: _Figures,
    actions: NDArray[np.int8],
    is_learnt: Mask,
    predictions: Floats,
    flags: Mask,
    settled_after: int,
) -> None:
    counts, levels, served = figures.counts[0], figures.levels, 0
    for step in range(len(actions)):
        if actions[step] & PREDICT:
            if not math.isnan(predictions[served]):
                _add(levels[_PREDICTION], bounded(predictions[served], LARGEST_LABEL))
            if len(flags):
                _add(levels[_FLAGGED], 1.0 * flags[served])
            served += 1
            counts.rows += 1.0
            if int(counts.rows) % BLOCK == 0:
                _close_block(figures, _PREDICTION, 1e-100)
                _close_block(figures, _FLAGGED, _LEAST_SHARE)
                # What a model serves while it waits for its first labels is not the usual.
                counts.is_settled = counts.examples >= settled_after
        if is_learnt[step]:
            if counts.rows - counts.learnt_at > BLOCK / 2:
                end_spell(figures.spells[_UNLEARNT], counts.rows - counts.learnt_at, counts.rows)
            counts.examples += 1.0
            counts.learnt_at = counts.rows


@inlined
def _add(level: Any, value: float) -> None:
    offset = value - level.centre
    level.offsets += offset
    level.squares += offset * offset


@inlined
def _close_block(figures: _Figures, kind: int, least_deviation: float) -> None:
    """As with a column, a block becomes usual only once the next has passed."""
    level, spells, counts = figures.levels[kind], figures.spells[kind], figures.counts[0]
    gap, variance = level.offsets / BLOCK, max(level.between, _OF_ONE_ROW**2 * level.within)
    latest, within = level.centre + gap, abs(level.squares / BLOCK - gap * gap)
    level.centre = level.centre if level.blocks else latest
    shift = abs(gap) / max(math.sqrt(variance), least_deviation) * (level.blocks >= _SETTLING)
    if shift > PREDICTION_DEVIATIONS and level.odd_rows < NEW_NORMAL:
        level.odd_rows, level.is_held = level.odd_rows + BLOCK, 0.0
        shift *= level.odd_rows > usual_length(spells, counts.rows - level.odd_rows)
    else:
        if level.odd_rows >= NEW_NORMAL:
            level.blocks = 0.0
        elif level.odd_rows:
            end_spell(spells, level.odd_rows + BLOCK / 2, counts.rows)
        elif level.is_held:
            _make_usual(level)
        level.odd_rows, level.is_held = 0.0, counts.is_settled
    level.latest, level.latest_within, level.shift = latest, within, shift
    level.offsets = level.squares = 0.0


@inlined
def _make_usual(level: Any) -> None:
    level.blocks = min(level.blocks + 1.0, _MEMORY)
    gap, share = level.latest - level.centre, 1.0 / level.blocks
    level.centre += share * gap
    level.between = (1.0 - share) * (level.between + share * gap * gap)
    level.within = (1.0 - share) * level.within + share * level.latest_within
