"""Questions about topics and groups. These are rare, so kafka-python always asks them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.protocol.consumer import IsolationLevel, OffsetSpec

from ocostream.errors import InputError
from ocostream_connectors.kafka.clients.connection import connect, translated, within
from ocostream_connectors.kafka.clients.interface import BrokerError, Partition
from ocostream_connectors.kafka.settings import KafkaSettings

_FIRST_ATTEMPT_SECONDS = 2.0
_KAFKA_4_3 = 30  # its first level of the feature `metadata.version`


class Topic(NamedTuple):
    partitions: int
    id: str
    """Differs when a topic is deleted and made again. Empty before Kafka 2.8."""

    def continues(self, earlier: Topic) -> bool:
        """A topic gains its id when the broker is upgraded."""
        has_id = self.id == earlier.id or not (self.id and earlier.id)
        return has_id and self.partitions >= earlier.partitions


class Transaction(NamedTuple):
    """The last transaction of a transactional id."""

    state: str
    producer_id: int
    started: int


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
                found[topic["name"]] = Topic(
                    len(topic["partitions"]), str(topic.get("topic_id") or "")
                )
            elif fault is not errors.UnknownTopicOrPartitionError:
                with translated():
                    raise fault(f"topic {topic['name']!r}")
        return found

    def topic(self, name: str) -> Topic:
        if not (found := self.describe([name])):
            raise BrokerError(f"topic {name!r} does not exist")
        return found[name]

    def partitions(self, topic: str) -> list[Partition]:
        return [Partition(topic, number) for number in range(self.topic(topic).partitions)]

    def rights(self, topic: str) -> set[str] | None:
        """Return the operations that we may do on a topic, or None if the broker does not say."""
        [found] = self._ask(lambda admin: admin.describe_topics([topic]))
        return set(found.get("authorized_operations") or ()) or None

    def group_rights(self, group: str) -> set[str] | None:
        return set(self._group(group).get("authorized_operations") or ()) or None

    def create(
        self, name: str, partitions: int, *choices: Mapping[str, str], dry_run: bool = False
    ) -> None:
        """Create a topic with the broker's default replication, unless someone just did.

        It takes the first choice of configs that the broker allows.
        """
        configs, *fallbacks = choices or ({},)
        wanted = {name: {"num_partitions": partitions, "configs": configs}}

        def request(admin: Any) -> None:
            with suppress(errors.TopicAlreadyExistsError):
                admin.create_topics(wanted, validate_only=dry_run)
            if not dry_run:
                admin.wait_for_topics([name])

        try:
            self._ask(request)
        except InputError as error:
            if not fallbacks:
                raise InputError(f"cannot create the topic {name!r}: {error}") from error
            self.create(name, partitions, *fallbacks, dry_run=dry_run)

    def grow(self, name: str, partitions: int) -> None:
        """Add partitions to a topic, unless someone just did."""

        def request(admin: Any) -> None:
            with suppress(errors.InvalidPartitionsError):
                admin.create_partitions({name: partitions})
            [topic] = admin.describe_topics([name])
            if len(topic["partitions"]) < partitions:
                raise errors.KafkaError(f"topic {name!r} does not have {partitions} partitions yet")

        self._ask(request)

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
        return len(self._group(group)["members"])

    def transaction(self, name: str) -> Transaction | None:
        """Return None if the id was never used, or the broker is too old to say."""

        def request(admin: Any) -> Transaction | None:
            with suppress(errors.TransactionalIdNotFoundError, errors.IncompatibleBrokerVersion):
                last = admin.describe_transactions([name])[name]
                return Transaction(
                    last.state.value, last.producer_id, last.transaction_start_time_ms
                )
            return None

        return self._ask(request)  # type: ignore[no-any-return]

    def open_in(self, partitions: Iterable[Partition], producer_id: int) -> list[Partition]:
        """Return where a producer has an open transaction, among the partitions we may read."""

        def is_open(partition: Partition, admin: Any) -> bool:
            with suppress(errors.TopicAuthorizationFailedError):
                [found] = admin.describe_producers([TopicPartition(*partition)]).values()
                ours = (p for p in found.active_producers if p.producer_id == producer_id)
                return any(producer.current_transaction_start_offset >= 0 for producer in ours)
            return False

        return [partition for partition in partitions if self._ask(partial(is_open, partition))]

    @cached_property
    def may_lose_markers(self) -> bool:
        """Whether the broker is recent enough to have KAFKA-20734."""

        def request(admin: Any) -> bool:
            with suppress(errors.IncompatibleBrokerVersion, KeyError):
                levels = admin.describe_features()["metadata.version"]["supported"]
                return bool(levels[1] >= _KAFKA_4_3)
            return False

        return bool(self._ask(request))

    def group_offsets(self, group: str) -> dict[Partition, int]:
        found = self._ask(lambda admin: admin.list_group_offsets(group))[group]
        return {Partition(*partition): mark.offset for partition, mark in found.items()}

    def group_notes(self, group: str) -> dict[Partition, str]:
        """Return the note that was committed beside each of a group's offsets."""
        found = self._ask(lambda admin: admin.list_group_offsets(group))[group]
        return {Partition(*partition): mark.metadata or "" for partition, mark in found.items()}

    def offset_metadata(self) -> dict[str, set[str]]:
        """Return the notes beside the offsets of every consumer group that we may describe."""
        found = {}
        for group in self._ask(lambda admin: admin.list_groups()):
            if group["protocol_type"] in ("consumer", ""):
                with suppress(InputError):  # the right to list groups is not that to describe them
                    found[group["group_id"]] = set(self.group_notes(group["group_id"]).values())
        return found

    def _offsets(
        self, partitions: Iterable[Partition], which: Any, level: Any
    ) -> dict[Partition, int]:
        wanted = {TopicPartition(*partition): which for partition in partitions}
        if not wanted:
            return {}
        found = self._ask(lambda admin: admin.list_partition_offsets(wanted, level))
        return {Partition(*partition): mark.offset for partition, mark in found.items()}

    def _group(self, group: str) -> Any:
        def request(admin: Any) -> Any:
            found = admin.describe_groups([group])[group]
            if found["error"] and errors.GroupIdNotFoundError.__name__ not in found["error"]:
                raise errors.KafkaError(f"group {group!r}: {found['error']}")
            return found

        return self._ask(request)

    def _ask(self, request: Callable[[Any], Any]) -> Any:
        """Ask until the timeout: a broker that has just started answers "not yet" to much.

        One broker of several may hang until the others replace it, which takes 9 s by default.
        So attempts start short, and with several addresses there is time for a second timeout.
        """
        timeout, seconds = self._settings.timeout, _FIRST_ATTEMPT_SECONDS
        deadline = time.monotonic() + timeout * min(len(self._settings.addresses), 2)
        while True:
            admin, started = self._admin or self._connect(), time.monotonic()
            try:
                return within(min(seconds, timeout), partial(request, admin))
            except BrokerError:
                self._disconnect()
                if time.monotonic() > deadline:
                    raise
                seconds = max(seconds, 1.5 * (time.monotonic() - started))
                time.sleep(0.2)

    def _connect(self) -> Any:
        self._admin = connect(KafkaAdminClient, self._settings)
        return self._admin

    def _disconnect(self) -> None:
        admin, self._admin = self._admin, None
        if admin:
            with suppress(BrokerError):
                within(1, admin.close)
