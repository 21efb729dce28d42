"""How a forest is grown. Each kind of stage has its settings, and none is for users to tune."""

from __future__ import annotations

from typing import NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.jit import compiled
from ocostream.core.losses import LOGISTIC, SOFTMAX


@compiled
@stored("trees.settings")
class TreeSettings(NamedTuple):
    """Shrinkage, leaf steps and pace are in the forest's unit. Damping adds to sums of hessians."""

    size: int = 128
    depth: int = 7
    column_share: float = 0.8
    shrinkage: float = 1.2
    split_damping: float = 4.0
    leaf_damping: float = 2.0
    leaf_step: float = 1.0
    pace: float = 1.0 / 16.0
    """The share by which the stream grows between two trees."""
    offset_share: float = 0.6
    """A class's trees are fitted on top of this share of its offset, which is often too sure."""
    heals: bool = True
    is_steady: bool = False
    """Whether a quantity's unit is slow to change."""
    least_kept: float = 1.0
    """The chance that the window takes a row of two classes that was predicted exactly."""


def on_a_linear_model(kind: int) -> TreeSettings:
    """A label of two classes tells least, and more trees did no better on it."""
    return TreeSettings(64 if kind == LOGISTIC else 128, 8 if kind == SOFTMAX else 7)
