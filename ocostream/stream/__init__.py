"""Batches in, predictions out: the label join, keyed models, and the runner."""

from ocostream.dependencies import lazy_exports

# The names in __init__.pyi load on first use, so reading a config needs no numba, river or Arrow.
__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
