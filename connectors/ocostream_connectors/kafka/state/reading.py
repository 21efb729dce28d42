"""Read state partitions into replicas: one up to its end, or all of them as they grow."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from ocostream.errors import CheckpointError, NewerReleaseError
from ocostream.stream import Task
from ocostream_connectors.kafka import logs
from ocostream_connectors.kafka.clients.cluster import Cluster
from ocostream_connectors.kafka.clients.interface import BrokerError, MessageReader, Partition
from ocostream_connectors.kafka.clients.opening import (
    POLL_MESSAGES,
    POLL_SECONDS,
    open_reader,
    read_between,
)
from ocostream_connectors.kafka.state.layout import StateRecords
from ocostream_connectors.kafka.state.replica import Replica
from ocostream_connectors.kafka.topology import Topology
from ocostream_connectors.ownership import refuse_another_job

_REFRESH_SECONDS = 0.5


def read_fenced(
    cluster: Cluster, topology: Topology, number: int, followed: Replica | None = None
) -> Replica:
    """Read all of a shard's state, now that its writer is fenced, carrying on from `followed`."""
    if followed and followed.topic == cluster.topic(topology.topics.state):
        with suppress(CheckpointError):
            _read_to_end(cluster, topology, followed, committed=False).records.manifest()
            return followed
    return _read_to_end(cluster, topology, _new_replica(cluster, topology, number), committed=False)


def read_live(cluster: Cluster, topology: Topology, number: int) -> Replica:
    """Read a shard's last commit, while a worker may be running it. It may prove damaged."""
    for _ in range(3):  # compaction may remove a chunk that was replaced after the read began
        replica = _new_replica(cluster, topology, number)
        records = _read_to_end(cluster, topology, replica, committed=True).records
        with records.ignoring_damage():
            records.manifest()
            break
    return replica


def refuse_other_job(topology: Topology, records: StateRecords) -> None:
    """Raise if the records are another job's, by whatever of them can still be read."""
    manifest, job = records.last_manifest(), records.job()
    refuse_another_job(
        topology.job,
        f"topic {topology.topics.state!r}",
        manifest.name if manifest else job.name if job else None,
        job.columns.target if job else None,
        repr(manifest.events) if manifest and not topology.reads(manifest.events) else None,
    )


def _new_replica(cluster: Cluster, topology: Topology, number: int) -> Replica:
    partition, topic = topology.state(number), cluster.topic(topology.topics.state)
    return Replica(partition, topic, cluster.starts([partition])[partition])


def _read_to_end(
    cluster: Cluster, topology: Topology, replica: Replica, committed: bool
) -> Replica:
    """All state is read through here, so nobody gets another job's."""
    partition = replica.records.partition
    starts, ends = {partition: replica.position}, cluster.ends([partition], committed)
    for messages in read_between(topology.settings, topology.job.name, starts, ends):
        replica.add(messages, ends[partition])
    replica.apply_before(ends[partition])
    refuse_other_job(topology, replica.records)
    return replica


class StateTail:
    """Keeps a replica of every shard. After an error, `poll` may simply be called again."""

    def __init__(self, cluster: Cluster, topology: Topology) -> None:
        self.replicas: dict[int, Replica] = {}
        self.current_at: float | None = None
        """The last time, on the monotonic clock, of which all commits are known to be applied."""
        self.obstacle: str | None = None
        """Why the state cannot be followed, while it is another release's."""
        self._cluster, self._topology = cluster, topology
        self._reader: MessageReader | None = None
        self._ends: dict[Partition, int] = {}
        self._asked_at = self._heard_at = 0.0

    def poll(self, lock: AbstractContextManager[object] | None = None) -> dict[str, Task]:
        """Apply what has been committed, and return the task of each shard that has one.

        While there is an `obstacle`, it returns none.
        """
        try:
            tasks, obstacle = self._poll(lock)
        except NewerReleaseError as error:
            tasks, obstacle = {}, str(error)
            time.sleep(_REFRESH_SECONDS)
        if obstacle and obstacle != self.obstacle:
            logs.warning("not_following", cause=obstacle)
        self.obstacle = obstacle
        return {} if obstacle else tasks

    def _poll(
        self, lock: AbstractContextManager[object] | None
    ) -> tuple[dict[str, Task], str | None]:
        if self.current_at in (None, self._asked_at) or self._reader is None:
            self._refresh()
        try:
            self._read()
        except BrokerError:
            self.close()
            raise
        if all(self.replicas[p.number].position >= end for p, end in self._ends.items()):
            self.current_at, self._heard_at = self._asked_at, time.monotonic()
        tasks, obstacle = {}, None
        for number, replica in list(self.replicas.items()):
            with self._dropping_if_unusable(number):
                manifest = replica.records.manifest()
                if manifest and not manifest.has_our_rules and manifest.entries:
                    obstacle = (
                        f"the journal in {replica.records.partition} was learnt by an older "
                        "release's rules, so replaying it would give other models; upgrade the "
                        "worker that runs this shard, or start one"
                    )
                elif task := replica.task(lock):
                    tasks[str(number)] = task
        return tasks, obstacle

    def close(self) -> None:
        """Stop reading. The replicas stay."""
        if self._reader:
            self._reader.close()
        self._reader = None

    def _refresh(self) -> None:
        """Ask where the partitions end, and load those that have no replica."""
        asked_at, cluster, topology = time.monotonic(), self._cluster, self._topology
        if self._reader and asked_at < self._asked_at + _REFRESH_SECONDS:
            return
        topic = cluster.topic(topology.topics.state)
        for number in range(topic.partitions):
            if number not in self.replicas or self.replicas[number].topic != topic:
                self.close()
                replica = read_live(cluster, topology, number)
                replica.records.manifest()  # raises if it is damaged
                self.replicas[number] = replica
        self.replicas = {number: self.replicas[number] for number in range(topic.partitions)}
        offsets = {topology.state(n): replica.position for n, replica in self.replicas.items()}
        self._ends, self._asked_at = cluster.ends(offsets), asked_at
        if self._reader is None:
            self._drop_out_of_range(offsets)
            self._reader = open_reader(topology.settings, topology.job.name, offsets)
            self._heard_at = time.monotonic()

    def _drop_out_of_range(self, offsets: dict[Partition, int]) -> None:
        for partition, start in self._cluster.starts(offsets).items():
            if not start <= offsets[partition] <= self._cluster.ends([partition], False)[partition]:
                del self.replicas[partition.number]
                raise BrokerError(f"{partition} no longer holds the offset {offsets[partition]}")

    def _read(self) -> None:
        assert self._reader
        for messages in self._reader.poll(POLL_SECONDS, POLL_MESSAGES):
            number = messages.partition.number
            if messages.position <= self._ends[messages.partition]:
                self._heard_at = time.monotonic()
            with self._dropping_if_unusable(number):
                self.replicas[number].add(messages)
        if time.monotonic() - self._heard_at > self._topology.settings.timeout:
            raise BrokerError(f"nothing comes from {self._topology.topics.state!r}")

    @contextmanager
    def _dropping_if_unusable(self, number: int) -> Iterator[None]:
        """Compaction may have overtaken us. If it is damage, reading anew will say so."""
        try:
            yield
        except CheckpointError as error:
            del self.replicas[number]
            self.close()
            if isinstance(error, NewerReleaseError):
                raise
            raise BrokerError(f"{self._topology.state(number)} must be read again") from error
