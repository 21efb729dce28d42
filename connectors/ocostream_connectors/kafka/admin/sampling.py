"""A topic's first messages, read before there is a job to run on them."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
import pyarrow as pa

from ocostream.errors import InputError
from ocostream.schema.batch.records import array_of, batch_of, plain_values
from ocostream.stream import Job
from ocostream_connectors.kafka.clients.cluster import Cluster
from ocostream_connectors.kafka.clients.interface import BrokerError, Messages
from ocostream_connectors.kafka.clients.opening import read_between
from ocostream_connectors.kafka.formats import format_of
from ocostream_connectors.kafka.formats.prefix import without_prefix
from ocostream_connectors.kafka.settings import KafkaSettings

_ARROW_STREAM = b"\xff" * 4


def first_messages(settings: KafkaSettings, topic: str, count: int) -> list[Messages]:
    """Return up to `count` messages. This joins no group and commits nothing."""
    found: list[Messages] = []
    with Cluster(settings) as cluster:
        if not cluster.describe([topic]):
            raise InputError(f"topic {topic!r} does not exist")
        partitions = cluster.partitions(topic)
        bounds = cluster.starts(partitions), cluster.ends(partitions)
        for messages in read_between(settings, "ocostream-init", *bounds):
            found.append(messages.between(0, count))
            if (count := count - len(messages.values)) <= 0:
                break
    if not any(any(messages.values) for messages in found):
        raise InputError(f"topic {topic!r} has no messages yet")
    return found


def with_format(settings: KafkaSettings, polled: Sequence[Messages]) -> KafkaSettings:
    """Return the settings with the format that most messages have, unless they name another."""
    kinds = [_format(value) for messages in polled for value in messages.values if value]
    kind = max(sorted(set(kinds)), key=kinds.count)
    if settings.format != "json" or kind == "json":
        return settings
    if kind == "arrow" or (kind == "avro" and settings.registry):
        return msgspec.structs.replace(settings, format=kind)
    avro = "for Avro give --registry URL, and " if kind == "avro" else ""
    raise InputError(
        f"the messages of {settings.events!r} are not JSON objects; "
        f"{avro}for Protobuf give --descriptors FILE and --message NAME"
    )


def rows_of(
    job: Job, settings: KafkaSettings, polled: Sequence[Messages], most: int
) -> pa.RecordBatch:
    """Return the first rows that can be decoded, as one batch."""
    topic = polled[0].partition.topic
    format, records, fault = format_of(job, settings, topic), list[dict[str, object]](), ""
    try:
        for decoded in (decoded for messages in polled for decoded in format.decode(messages)):
            rows = decoded.rows[: most - len(records)]
            cells = zip(*map(plain_values, rows.columns), strict=True)
            records += (dict(zip(rows.schema.names, row, strict=True)) for row in cells)
            fault = fault or next((message.reject.detail for message in decoded.unreadable), "")
    except BrokerError as error:
        raise InputError(str(error)) from None
    if not records:
        raise InputError(f"none of the first messages of {topic!r} can be read: {fault}")
    names = dict.fromkeys(name for record in records for name in record)
    return batch_of({n: array_of(n, [r.get(n) for r in records]) for n in names})


def _format(value: bytes) -> str:
    body = without_prefix(value)
    if body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") and body.rstrip().endswith(b"}"):
        return "json"
    if value.startswith(_ARROW_STREAM):
        return "arrow"
    return "other" if body == value else "avro"
