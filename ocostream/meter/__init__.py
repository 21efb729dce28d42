"""Is the model any good? Its loss, its baselines, its regret and the health of its features."""

from ocostream.dependencies import lazy_exports

# The names in __init__.pyi load on first use, so showing a reading needs no compiler.
__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
