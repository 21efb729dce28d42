"""Online learning for streaming pipelines, with nothing to tune."""

from ocostream.dependencies import lazy_exports

# The names in __init__.pyi load on first use, so the command line starts without numba or river.
__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
