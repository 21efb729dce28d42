"""Run a job on Kafka topics, exactly once, with its state in a compacted topic."""

from ocostream.dependencies import lazy_exports

# The names in __init__.pyi load on first use, so reading a config needs no Kafka client or Arrow.
__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
