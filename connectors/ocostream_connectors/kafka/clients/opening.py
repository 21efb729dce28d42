"""Open a reader or a writer with the client library that the settings name."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial

from ocostream.errors import InputError
from ocostream_connectors.extras import needing_extra
from ocostream_connectors.kafka.clients.interface import (
    BrokerError,
    MessageReader,
    Messages,
    MessageWriter,
    Partition,
    TransactionTimeoutError,
    transactional_id,
)
from ocostream_connectors.kafka.clients.python import PythonReader, PythonWriter
from ocostream_connectors.kafka.settings import KafkaSettings

# The longest that the broker allows, for large snapshots. A takeover ends a dead worker's sooner.
_TRANSACTION_TIMEOUTS_MS = (300_000, 60_000, 40_000)

POLL_SECONDS, POLL_MESSAGES = 0.05, 1000

_needing_confluent = partial(needing_extra, "confluent", 'client = "confluent"')


def open_reader(
    settings: KafkaSettings, group: str, offsets: Mapping[Partition, int], headers: bool = False
) -> MessageReader:
    if settings.client == "confluent":
        with _needing_confluent():
            from ocostream_connectors.kafka.clients.confluent import ConfluentReader

        return ConfluentReader(settings, group, offsets, headers)
    return PythonReader(settings, offsets, headers)


def read_between(
    settings: KafkaSettings,
    group: str,
    starts: Mapping[Partition, int],
    ends: Mapping[Partition, int],
    headers: bool = False,
) -> Iterator[Messages]:
    """Yield committed messages until each partition's end is passed. Markers take offsets too."""
    left, heard = {p for p in starts if starts[p] < ends[p]}, time.monotonic()
    if not left:
        return
    with closing(open_reader(settings, group, starts, headers)) as reader:
        while left:
            for messages in reader.poll(POLL_SECONDS, POLL_MESSAGES):
                yield messages
                heard = time.monotonic()
                if messages.position >= ends[messages.partition]:
                    left.discard(messages.partition)
            if time.monotonic() - heard > settings.timeout:
                raise BrokerError(f"reading {min(left)} stalled before offset {ends[min(left)]}")


def open_writer(
    settings: KafkaSettings, group: str = "", shard: int | None = None, metadata: str = ""
) -> MessageWriter:
    """Return the transactional writer of a group's shard, or without them a plain one.

    `metadata` is committed beside each offset.
    """
    kind: Callable[[KafkaSettings, str, str | None, int, str], MessageWriter] = PythonWriter
    if settings.client == "confluent":
        with _needing_confluent():
            from ocostream_connectors.kafka.clients.confluent import ConfluentWriter

        kind = ConfluentWriter
    name = None if shard is None else transactional_id(group, shard)
    for timeout_ms in _TRANSACTION_TIMEOUTS_MS:
        with suppress(TransactionTimeoutError):
            return kind(settings, group, name, timeout_ms, metadata)
    raise InputError(
        f"Kafka refused: the broker's transaction.max.timeout.ms must be at least {timeout_ms}"
    )
