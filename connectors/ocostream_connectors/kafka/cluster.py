"""Questions about topics and groups. These are rare, so kafka-python always asks them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.protocol.consumer import IsolationLevel, OffsetSpec

from ocostream.errors import InputError
from ocostream_connectors.kafka.client import BrokerError, Partition
from ocostream_connectors.kafka.connection import connect, translated, within
from ocostream_connectors.kafka.settings import KafkaSettings


class Topic(NamedTuple):
    partitions: int
    id: str
    """Differs when a topic is deleted and made again."""


class Cluster:
    """A connection for administration. A `BrokerError` that leaves its block is the user's."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._admin: Any = None

    def __enter__(self) -> Self:
        try:
            self._connect()
        except BrokerError as error:
            raise InputError(
                f"cannot reach Kafka at {', '.join(self._settings.addresses)} ({error}); "
                "check `brokers` and [kafka.security]"
            ) from error
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._disconnect()
        if isinstance(error, BrokerError):
            raise InputError(f"Kafka at {self._settings.addresses[0]} failed: {error}") from error

    def describe(self, names: Iterable[str]) -> dict[str, Topic]:
        """Return those of the topics that exist."""
        found = {}
        for topic in self._ask(lambda admin: admin.describe_topics(list(names))):
            fault = errors.for_code(topic["error_code"])
            if fault is errors.NoError:
                found[topic["name"]] = Topic(len(topic["partitions"]), str(topic["topic_id"]))
            elif fault is not errors.UnknownTopicOrPartitionError:
                with translated():
                    raise fault(f"topic {topic['name']!r}")
        return found

    def create(self, name: str, partitions: int, configs: Mapping[str, str] | None = None) -> None:
        """Create a topic with the broker's default replication, unless someone just did."""

        def request(admin: Any) -> None:
            with suppress(errors.TopicAlreadyExistsError):
                admin.create_topics(
                    {name: {"num_partitions": partitions, "configs": configs or {}}}
                )
            admin.wait_for_topics([name])

        self._ask(request)

    def grow(self, name: str, partitions: int) -> None:
        self._ask(lambda admin: admin.create_partitions({name: partitions}))

    def cleanup_policy(self, name: str) -> str:
        wanted = [ConfigResource("topic", name, ["cleanup.policy"])]
        configs = self._ask(lambda admin: admin.describe_configs(wanted, config_filter="all"))
        return str(configs["topic"][name]["cleanup.policy"]["value"])

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST, IsolationLevel.READ_UNCOMMITTED)

    def ends(self, partitions: Iterable[Partition], committed: bool = True) -> dict[Partition, int]:
        """Return where each partition ends or, if `committed`, its first open transaction."""
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        return self._offsets(partitions, OffsetSpec.LATEST, level)

    def members(self, group: str) -> int:
        return len(self._ask(lambda admin: admin.describe_groups([group]))[group]["members"])

    def group_offsets(self, group: str) -> dict[Partition, int]:
        found = self._ask(lambda admin: admin.list_group_offsets(group))[group]
        return {Partition(*partition): mark.offset for partition, mark in found.items()}

    def _offsets(
        self, partitions: Iterable[Partition], which: Any, level: Any
    ) -> dict[Partition, int]:
        wanted = {TopicPartition(*partition): which for partition in partitions}
        if not wanted:
            return {}
        found = self._ask(lambda admin: admin.list_partition_offsets(wanted, level))
        return {Partition(*partition): mark.offset for partition, mark in found.items()}

    def _ask(self, request: Callable[[Any], Any]) -> Any:
        """Ask until the timeout: a broker that has just started answers "not yet" to much."""
        deadline = time.monotonic() + self._settings.timeout
        while True:
            admin = self._admin or self._connect()
            try:
                return within(self._settings.timeout, partial(request, admin))
            except BrokerError:
                self._disconnect()
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def _connect(self) -> Any:
        self._admin = connect(KafkaAdminClient, self._settings)
        return self._admin

    def _disconnect(self) -> None:
        admin, self._admin = self._admin, None
        if admin:
            with suppress(BrokerError):
                within(1, admin.close)
