"""Linear models with boosted trees on top.

The linear part never sees the trees. So it takes a batch's steps first, in its usual loop, and
the trees then take the same steps in theirs.
"""

from __future__ import annotations

import numpy as np

from ocostream.checkpoint import State
from ocostream.core.arrays import Floats, Ints
from ocostream.core.jit import kernel
from ocostream.core.limits import LARGEST_LABEL
from ocostream.core.losses import sigmoid
from ocostream.core.pinned import Pinned
from ocostream.features.lexicon import Sources
from ocostream.models.model_set import ModelSet
from ocostream.models.steps import LEARN, MARGIN, PREDICT, PREDICTION, ModelSpec, Work
from ocostream.models.trees.booster import MEMO_WIDTH, Booster
from ocostream.models.trees.boosters import Boosters

# The columns of what is served that follow the linear model's own. MEMO starts the rest.
_LINEAR_PREDICTION, _LINEAR_MARGIN, _WAY_BACK, _OFFSET, _OUTPUT, _BOOSTED_MARGIN, _MEMO = range(7)
_STEPS_AT_ONCE = 256  # while readers wait


class BoostedModelSet(ModelSet):
    """A model's state is a linear model's with one more field, so either can start the other."""

    needs_names = True

    def __init__(self, spec: ModelSpec, initial: State | None = None) -> None:
        super().__init__(spec, initial)
        self.boosters = Boosters(spec.objective, spec.max_features, self.lock)
        self._tail = self.served_width
        self.brief_width = self._tail + _MEMO
        self.served_width = self.brief_width + MEMO_WIDTH

    def state(self, number: int) -> State:
        with self.boosters.writing:
            return {**super().state(number), "trees": self.boosters.state(number)}

    def bytes_of(self, number: int) -> int:
        return super().bytes_of(number) + self.boosters.bytes_of(number)

    def linear_predictions(self, served: Floats, labels: Floats) -> Floats:
        return served[:, self._tail + _LINEAR_PREDICTION]

    def take_steps(self, works: Pinned[Work], start: int, stop: int) -> int:
        settled = 0
        with self.boosters.access(works[0].steps, start, stop):
            for first in range(start, stop, _STEPS_AT_ONCE):
                last = min(first + _STEPS_AT_ONCE, stop)
                self._recall_linear_answers(works[0], first, last)
                with self.lock:
                    settled = super().take_steps(works, first, last) or settled
                    sources = self.lexicon.sources()
                self.boosters.run(_boost, works, first, last, sources, self._tail)
        return settled

    def _recall_linear_answers(self, work: Work, start: int, stop: int) -> None:
        """With a late label, the linear part is judged on its own answer. `_boost` undoes this."""
        served = work.served
        if served.shape[1] >= self.served_width:
            late = work.steps.row[start:stop][work.steps.action[start:stop] == LEARN]
            served[late, PREDICTION] = served[late, self._tail + _LINEAR_PREDICTION]
            served[late, MARGIN] = served[late, self._tail + _LINEAR_MARGIN]

    def _keep(self, numbers: Ints) -> None:
        with self.boosters.writing:
            super()._keep(numbers)
            self.boosters.pinned.keep(numbers)

    def _append(self, state: State | None) -> None:
        booster = self.boosters.started(state and state.get("trees"))
        with self.boosters.writing:
            super()._append(state)
            self.boosters.pinned.append(booster)


@kernel
def _boost(
    boosters: Pinned[Booster],
    works: Pinned[Work],
    start: int,
    stop: int,
    sources: Pinned[Sources],
    tail: int,
) -> tuple[int, bool]:
    """Add the trees to what the linear part served. See `Boosters.run`."""
    steps, rows, labels, weights, served = works[0]
    for i in range(start, stop):
        booster, t, action = boosters[steps.model[i]], steps.row[i], steps.action[i]
        raw, learns = rows.row(t), action & LEARN and weights[t] > 0.0
        if learns and not booster.has_room(raw):
            return i, True
        own, kept = served[t], served[t, tail:]
        memo = kept[_MEMO : _MEMO + MEMO_WIDTH].view(np.float32)
        offsets, outputs = booster.scratch_offsets, booster.scratch_outputs
        offsets[0] = booster.label_range.held(own[MARGIN]) if action & PREDICT else kept[_OFFSET]
        booster.look_up(raw, offsets, memo[: 0 if action & PREDICT else len(memo)])
        if action & PREDICT:
            outputs[0] = booster.output(0, offsets[0])
            way_back = booster.label_range.way_back(own[MARGIN])
            margin = offsets[0] + booster.gain() * outputs[0]
            if len(kept):
                kept[_LINEAR_PREDICTION], kept[_LINEAR_MARGIN] = own[PREDICTION], own[MARGIN]
                kept[_WAY_BACK], kept[_OFFSET] = way_back, offsets[0]
                kept[_BOOSTED_MARGIN], kept[_OUTPUT] = margin, outputs[0]
                booster.remember(memo)
        else:
            way_back, outputs[0], margin = kept[_WAY_BACK], kept[_OUTPUT], kept[_BOOSTED_MARGIN]
        own[MARGIN], own[PREDICTION] = margin, sigmoid(margin) if booster.has_classes() else margin
        if learns:
            label = min(max(labels[t], -LARGEST_LABEL), LARGEST_LABEL)
            booster.learn(raw, offsets, outputs, way_back, label, weights[t], sources[0])
            if booster.leaves_work():
                return i + 1, False
    return -1, False
