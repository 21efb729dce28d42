"""A consumer group that only says which worker should run which shard.

It reads no message, and nothing relies on it for safety: transactional ids do the fencing.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, Self

from kafka import ConsumerRebalanceListener, KafkaConsumer
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

from ocostream_connectors.kafka import logs
from ocostream_connectors.kafka.clients import python_internals
from ocostream_connectors.kafka.clients.connection import connect, translated, within
from ocostream_connectors.kafka.clients.interface import BrokerError
from ocostream_connectors.kafka.settings import KafkaSettings

_HEARTBEAT_MS = 500  # a member hears of a rebalance at its next heartbeat


class _ShardAssignor(StickyPartitionAssignor):  # type: ignore[misc]
    """Deals out only the partitions that stand for a shard, so that workers get equal shares.

    It is sticky, so that a leaver's shard goes to a standby and no other moves.
    """

    def __init__(self, shards: int) -> None:
        super().__init__()
        self._shards = shards

    def assign(self, cluster: Any, members: Any) -> Any:
        def shards_of(topic: str) -> set[int]:
            return {p for p in cluster.partitions_for_topic(topic) or () if p < self._shards}

        view = SimpleNamespace(topics=cluster.topics, partitions_for_topic=shards_of)
        return super().assign(view, members)


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Polls on its own thread, so that a long restore or commit does not cost it its place."""

    def __init__(self, settings: KafkaSettings, group: str, shards: int = sys.maxsize) -> None:
        self._settings = settings
        self._group = group
        self._shards = shards
        self._partitions: frozenset[int] | None = None
        self._fault: Exception | None = None
        self._leaving = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kafka-group", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._thread.join(self._settings.timeout)

    @property
    def partitions(self) -> frozenset[int] | None:
        """This worker's partitions of the events topic, or None while it is not a member."""
        if self._fault:
            raise self._fault
        return self._partitions

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._consumer.pause(*assigned)
        self._partitions = frozenset(partition.partition for partition in assigned)

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        """Carry on through a rebalance: most shards come straight back, and need no restore."""

    def on_partitions_lost(self, lost: Collection[Any]) -> None:
        self._partitions = None

    def _run(self) -> None:
        while not self._leaving.is_set():
            try:
                with translated():
                    self._join_and_poll()
            except BrokerError as error:
                self._partitions = None
                logs.warning("rejoining", cause=str(error))
                self._leaving.wait(1)
            except Exception as error:
                self._fault = error
                return

    def _join_and_poll(self) -> None:
        session_ms = int(self._settings.session_timeout * 1000)
        self._consumer = consumer = connect(
            KafkaConsumer,
            self._settings,
            metrics_enabled=False,
            group_id=self._group,
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            partition_assignment_strategy=[_ShardAssignor(self._shards)],
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 4, _HEARTBEAT_MS),
        )
        try:
            python_internals.forbid_busy_polls(consumer)
            python_internals.finish_every_join(consumer)
            # A leader that joins before it has the topic's metadata assigns nothing at first.
            consumer.partitions_for_topic(self._settings.events)
            consumer.subscribe([self._settings.events], listener=self)
            while not self._leaving.is_set():
                consumer.poll(100)
        finally:
            with suppress(BrokerError):
                within(2, lambda: consumer.close(autocommit=False))
