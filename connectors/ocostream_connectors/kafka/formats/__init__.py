"""Messages to rows and back: JSON or Arrow both ways, and Avro or Protobuf on the way in."""

from __future__ import annotations

from ocostream.stream import Job
from ocostream_connectors.extras import needing_extra
from ocostream_connectors.kafka.formats.arrow import ArrowFormat
from ocostream_connectors.kafka.formats.base import DecodedRows, Format, Parse, Unreadable
from ocostream_connectors.kafka.formats.json import JsonFormat
from ocostream_connectors.kafka.formats.registry import Registry
from ocostream_connectors.kafka.settings import KafkaSettings

__all__ = ["DecodedRows", "Format", "Unreadable", "format_of"]


def format_of(job: Job, settings: KafkaSettings, topic: str | None = None) -> Format:
    """Return the format of an input topic, which also writes the job's predictions."""
    if settings.format == "arrow":
        return ArrowFormat(job)
    parse = parser_of(settings, topic)
    return JsonFormat(job, parse, parse_key=parse if settings.format == "avro" else None)


def parser_of(settings: KafkaSettings, topic: str | None = None) -> Parse | None:
    with needing_extra(settings.format, f'format = "{settings.format}"'):
        if settings.format == "avro" and settings.registry:
            from ocostream_connectors.kafka.formats.avro import AvroParser

            return AvroParser(Registry(settings.registry))
        if settings.format == "protobuf":
            from ocostream_connectors.kafka.formats.protobuf import ProtobufParser

            message = settings.label_message if topic == settings.labels else None
            return ProtobufParser(str(settings.descriptors), str(message or settings.message))
    return None
