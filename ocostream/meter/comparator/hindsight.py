"""The comparator that suits an objective, and the regret against it."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Ints
from ocostream.core.losses import Objective
from ocostream.meter.block import ScoredRows
from ocostream.meter.comparator.blas import one_thread
from ocostream.meter.comparator.design import DesignColumns
from ocostream.meter.comparator.experts import BestExperts
from ocostream.meter.comparator.linear import BestLinear
from ocostream.meter.reading import Regret
from ocostream.meter.scores.class_counts import BestShares


@stored("meter.hindsight")
class Hindsight(NamedTuple):
    comparator: Annotated[BestLinear | BestExperts | BestShares, "comparator"]
    columns: Annotated[DesignColumns, "columns"] = DesignColumns()
    rows: Annotated[int, "rows"] = 0
    paid: Annotated[float, "paid"] = 0.0

    @classmethod
    def start(cls, objective: Objective) -> Hindsight:
        if objective.loss == "softmax":
            return cls(BestShares())
        return cls(BestExperts() if objective.experts else BestLinear())

    def feature_keys(self) -> Ints:
        """Return the keys of all the features that it holds something of."""
        best = self.comparator
        if isinstance(best, BestShares):
            return self.columns.keys
        return np.append(
            self.columns.keys, (best.rare if isinstance(best, BestLinear) else best).keys
        )

    @one_thread()
    def after(self, objective: Objective, block: ScoredRows) -> Hindsight:
        columns, design = self.columns.place(objective, block.rows)
        comparator = self.comparator.after(objective, block, columns, design)
        paid = self.paid + float(block.weights @ block.losses)
        return Hindsight(comparator, columns, self.rows + block.size, paid)

    @one_thread()
    def regret(self, objective: Objective, further: ScoredRows) -> Regret:
        """Return the regret over the rows so far and these further ones."""
        for block in further.pieces(self.rows):
            self = self.after(objective, block)
        best = self.comparator.total(objective, self.columns)
        return Regret(self.paid - best, best, *self.comparator.describe(objective))
