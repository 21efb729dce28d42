"""Messages to rows and back, as JSON or as Arrow."""

from ocostream.stream import Job
from ocostream_connectors.kafka.formats.arrow import ArrowFormat
from ocostream_connectors.kafka.formats.base import Format, Piece, Unreadable
from ocostream_connectors.kafka.formats.json import JsonFormat
from ocostream_connectors.kafka.settings import KafkaSettings

__all__ = ["Format", "Piece", "Unreadable", "format_of"]


def format_of(job: Job, settings: KafkaSettings) -> Format:
    return ArrowFormat(job) if settings.format == "arrow" else JsonFormat(job)
