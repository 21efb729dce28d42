"""Run a job on Kafka topics, exactly once, with its state in a compacted topic."""

from ocostream_connectors.kafka.settings import KafkaSettings, Security

__all__ = ["KafkaSettings", "Security"]
