"""Run a job on CSV, JSON Lines, Parquet or Arrow files."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from ocostream_connectors.files.settings import FileSettings

if TYPE_CHECKING:
    from ocostream_connectors.files.backtesting import backtest, messages
    from ocostream_connectors.files.guesses import Guess, column_notes, guess_kind, guess_roles
    from ocostream_connectors.files.outputs import check_outputs
    from ocostream_connectors.files.reader import Reader
    from ocostream_connectors.files.rejections import Rejections
    from ocostream_connectors.files.service import read_task, serve

__all__ = [
    "FileSettings",
    "Guess",
    "Reader",
    "Rejections",
    "backtest",
    "check_outputs",
    "column_notes",
    "guess_kind",
    "guess_roles",
    "messages",
    "read_task",
    "serve",
]

# Reading a config needs the settings alone, and should not wait for Arrow and numba.
_MODULES = {
    "backtesting": ("backtest", "messages"),
    "guesses": ("Guess", "column_notes", "guess_kind", "guess_roles"),
    "outputs": ("check_outputs",),
    "reader": ("Reader",),
    "rejections": ("Rejections",),
    "service": ("read_task", "serve"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
