"""Run a job on Kafka topics, exactly once, with its state in a compacted topic."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ocostream_connectors.kafka.settings import KafkaSettings, Security

if TYPE_CHECKING:
    from ocostream_connectors.kafka.producing import produce
    from ocostream_connectors.kafka.service import serve
    from ocostream_connectors.kafka.upkeep import check, read_tasks, reset

__all__ = ["KafkaSettings", "Security", "check", "produce", "read_tasks", "reset", "serve"]

# Reading a config must load neither a Kafka client nor Arrow.
_HOMES = {"serve": "service", "produce": "producing"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'upkeep')}"), name)
