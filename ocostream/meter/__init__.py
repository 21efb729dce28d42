"""Is the model any good? Its loss, its baselines, its regret and the health of its features."""

import importlib
from typing import TYPE_CHECKING, Any

from ocostream.meter.reading import Bin, FeatureHealth, Reading, Regret, Scores

if TYPE_CHECKING:
    from ocostream.meter.monitor import Monitor
    from ocostream.meter.regret_meter import RegretMeter

__all__ = ["Bin", "FeatureHealth", "Monitor", "Reading", "Regret", "RegretMeter", "Scores"]

_MODULES = {"Monitor": "monitor", "RegretMeter": "regret_meter"}


def __getattr__(name: str) -> Any:
    # The meters load on first use, so that whoever only shows a reading needs no compiler.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
