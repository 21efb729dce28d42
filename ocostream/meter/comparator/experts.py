"""The best convex mix of experts in hindsight or, of very many, the best one.

Where an expert is silent it is taken to have said what was served, so that it neither gains nor
loses on those rows.
"""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats, Ints
from ocostream.core.limits import LARGEST_LABEL
from ocostream.core.losses import Objective
from ocostream.meter.block import ScoredRows
from ocostream.meter.comparator.best_mix import BestMix, served_margins
from ocostream.meter.comparator.design import Design, DesignColumns
from ocostream.meter.reading import Kind
from ocostream.models.targets import target_of

MOST_MIXED = 256
MOST_EXPERTS = 1 << 16


class Forecasts(NamedTuple):
    """Each forecast that was made in a block, with its row and its expert's key."""

    rows: Ints
    keys: Ints
    values: Floats


def forecasts_in(block: ScoredRows) -> Forecasts:
    starts, keys, values, shared = block.rows
    made = np.isfinite(values)
    keys = np.tile(keys, block.size) if shared else keys
    rows = np.repeat(np.arange(block.size), np.diff(starts))
    return Forecasts(rows[made], keys[made], np.clip(values[made], -LARGEST_LABEL, LARGEST_LABEL))


@stored("meter.best_experts")
class BestExperts(NamedTuple):
    keys: Annotated[Ints, "keys"] = np.zeros(0, np.int64)
    """In ascending order."""
    paid: Annotated[float, "paid"] = 0.0
    extra: Annotated[Floats, "extra"] = np.zeros(0)
    """What each expert would have paid beyond that."""
    products: Annotated[Floats, "products"] = np.zeros((1, 1))
    """The co-moments of the errors: first the served one, then each expert's."""
    overflowed: Annotated[bool, "overflowed"] = False
    mix: Annotated[BestMix, "mix"] = BestMix()
    """In place of the products, under any loss but the squared one."""

    def after(
        self, objective: Objective, block: ScoredRows, columns: DesignColumns, design: Design
    ) -> BestExperts:
        rows, keys, values = forecasts_in(block)
        known = np.isin(keys, self.keys)
        if not known.all():
            self = self._admit(np.unique(keys[~known]))
            known = np.isin(keys, self.keys)
            rows, keys, values = rows[known], keys[known], values[known]
        slots, labels = np.searchsorted(self.keys, keys), block.labels[rows]
        extra = block.weights[rows] * (
            target_of(objective).loss(values, labels) - block.losses[rows]
        )
        products, mix = np.zeros((1, 1)), BestMix()
        if self._mixes() and objective.loss != "squared":
            offsets, extras = np.zeros((2, block.size, len(self.keys)))
            offsets[rows, slots] = values - served_margins(objective, block)[rows]
            extras[rows, slots] = extra
            mix = self.mix.after(objective, block, offsets, extras)
        elif self._mixes():
            errors = np.tile((block.predictions - block.labels)[:, None], 1 + len(self.keys))
            errors[rows, 1 + slots] = values - labels
            errors *= np.sqrt(block.weights)[:, None]
            products = self.products + errors.T @ errors
        return self._replace(
            paid=self.paid + float(block.weights @ block.losses),
            extra=self.extra + np.bincount(slots, extra, len(self.keys)),
            products=products,
            mix=mix,
        )

    def total(self, objective: Objective, columns: DesignColumns) -> float:
        if not len(self.keys):
            return self.paid
        if self._mixes() and objective.loss == "squared":
            return _least_on_simplex(self.products[1:, 1:])
        extra = float(self.extra.min())
        if self._mixes():
            extra = min(extra, self.mix.extra(objective))
        return max(self.paid + extra, 0.0)

    def describe(self, objective: Objective) -> tuple[str, Kind]:
        if not self._mixes():
            return "best expert", "approximate" if self.overflowed else "exact"
        mix = self.mix
        kind: Kind = "approximate" if mix.lacks_rows else "estimate" if mix.bar else "exact"
        return "best convex mix of the experts", kind

    def _mixes(self) -> bool:
        return len(self.keys) <= MOST_MIXED

    def _admit(self, new: Ints) -> BestExperts:
        room = MOST_EXPERTS - len(self.keys)
        keys = np.union1d(self.keys, new[:room])
        earlier = np.zeros(len(keys), np.int64)  # 0, the served forecast, for a new expert
        earlier[np.searchsorted(keys, self.keys)] = 1 + np.arange(len(self.keys))
        products = self.products
        if len(products) > len(self.keys) and len(keys) <= MOST_MIXED:
            order = np.append(0, earlier)
            products = products[np.ix_(order, order)]
        extra = np.append(0.0, self.extra)[earlier]
        is_kept = len(self.mix.tangents) == len(self.keys) and len(keys) <= MOST_MIXED
        mix = self.mix.reordered(earlier) if is_kept else BestMix()
        overflowed = self.overflowed or len(new) > room
        return BestExperts(keys, self.paid, extra, products, overflowed, mix)


def _least_on_simplex(products: Floats) -> float:
    """Minimise pᵀ G p over the simplex: with G = AᵀA, p is the best q ≥ 0 for Aq = 0, Σq = 1."""
    from scipy.optimize import nnls

    sizes = np.sqrt(np.diag(products))
    if not sizes.all():
        return 0.0
    # At unit diagonal, one wild expert does not drown the others in rounding.
    values, vectors = np.linalg.eigh(products / sizes / sizes[:, None])
    root = (vectors * np.sqrt(np.maximum(values, 0.0))).T
    system = np.vstack((root, sizes.min() / sizes))
    mix = nnls(system, np.append(np.zeros(len(root)), 1.0), maxiter=100 * len(root))[0] / sizes
    mix /= mix.sum()
    return max(float(mix @ products @ mix), 0.0)
