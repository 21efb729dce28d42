"""The online convex optimisation toolbox: frozen settings that nest and start learners."""

import dataclasses

from ocostream.checkpoint import stored
from ocostream.recipes.base import Recipe
from ocostream.recipes.bettors import COCOB, KT, ONS, ClippedCOCOB, Coordinatewise, VectorKT
from ocostream.recipes.custom import Custom
from ocostream.recipes.descent import L1OMD, OMD, OSD
from ocostream.recipes.domains import Ball, Box, Domain, Simplex
from ocostream.recipes.experts import AdaHedge, Hedge
from ocostream.recipes.leaders import FTL, FTRL
from ocostream.recipes.online_newton import OnlineNewtonStep
from ocostream.recipes.playing.batch import minimize
from ocostream.recipes.playing.game import Game, play
from ocostream.recipes.playing.losses import Convex, Linear, Quadratic
from ocostream.recipes.portfolio import (
    Blend,
    Constant,
    FixedShare,
    MLPoly,
    Newton,
    RegretMatching,
    Rescaled,
    classifier_portfolio,
    expert_portfolio,
    regressor_portfolio,
)
from ocostream.recipes.reductions import (
    Averaged,
    Constrained,
    MagnitudeDirection,
    Shift,
    Sum,
    best_of_l1_l2,
)

__all__ = [
    "COCOB",
    "FTL",
    "FTRL",
    "KT",
    "L1OMD",
    "OMD",
    "ONS",
    "OSD",
    "AdaHedge",
    "Averaged",
    "Ball",
    "Blend",
    "Box",
    "ClippedCOCOB",
    "Constant",
    "Constrained",
    "Convex",
    "Coordinatewise",
    "Custom",
    "Domain",
    "FixedShare",
    "Game",
    "Hedge",
    "Linear",
    "MLPoly",
    "MagnitudeDirection",
    "Newton",
    "OnlineNewtonStep",
    "Quadratic",
    "Recipe",
    "RegretMatching",
    "Rescaled",
    "Shift",
    "Simplex",
    "Sum",
    "VectorKT",
    "best_of_l1_l2",
    "classifier_portfolio",
    "expert_portfolio",
    "minimize",
    "play",
    "regressor_portfolio",
]

# These names are promised to users, so checkpoints can rely on them too.
for _name in __all__:
    if dataclasses.is_dataclass(globals()[_name]):
        stored(_name)(globals()[_name])
