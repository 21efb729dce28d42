"""Online learning for streaming pipelines, with nothing to tune."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ocostream import recipes
    from ocostream.estimators import (
        BlendClassifier,
        BlendRegressor,
        ExpertAggregator,
        HingeClassifier,
        ParameterFreeClassifier,
        ParameterFreeRegressor,
    )
    from ocostream.meter import RegretMeter
    from ocostream.stream import load, save

__all__ = [
    "BlendClassifier",
    "BlendRegressor",
    "ExpertAggregator",
    "HingeClassifier",
    "ParameterFreeClassifier",
    "ParameterFreeRegressor",
    "RegretMeter",
    "load",
    "recipes",
    "save",
]

_ROOMS = {"RegretMeter": "meter", "load": "stream", "save": "stream"}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that the command line starts without numba or river.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "recipes":
        return importlib.import_module(f"{__name__}.recipes")
    room = importlib.import_module(f"{__name__}.{_ROOMS.get(name, 'estimators')}")
    globals()[name] = getattr(room, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
