"""Run a job on CSV, JSON Lines, Parquet or Arrow files."""

from ocostream.dependencies import lazy_exports

# The names in __init__.pyi load on first use, so reading a config needs no Arrow or numba.
__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
