"""Change the state of all of a stopped job's shards, in one transaction."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace

from ocostream.errors import InputError
from ocostream.stream import Job, Task
from ocostream_connectors.kafka.claims import claim_of, refuse_taken_group, refuse_taken_outputs
from ocostream_connectors.kafka.clients.cluster import Cluster
from ocostream_connectors.kafka.clients.interface import Partition
from ocostream_connectors.kafka.clients.opening import open_writer, read_between
from ocostream_connectors.kafka.markers import await_markers
from ocostream_connectors.kafka.settings import KafkaSettings
from ocostream_connectors.kafka.state.layout import Changes, ChunkIndex, Manifest, Position
from ocostream_connectors.kafka.state.reading import read_live
from ocostream_connectors.kafka.state.replica import Replica
from ocostream_connectors.kafka.state.writer import replacing
from ocostream_connectors.kafka.topology import Topology


@contextmanager
def rewriting(
    job: Job, settings: KafkaSettings, moved_from: str | None = None
) -> Iterator[Rewrite]:
    """Commit what is staged when the block ends. Until then, nothing is created or fenced."""
    with Cluster(settings) as cluster:
        topology = replace(Topology.discover(cluster, job, settings), moved_from=moved_from)
        yield (rewrite := Rewrite(cluster, topology))
        rewrite.commit()


class Rewrite:
    """A stopped job's own state, and the changes to make to it.

    It writes as shard 0, so after a kill the first worker to start aborts what was left open.
    """

    def __init__(self, cluster: Cluster, topology: Topology) -> None:
        self.cluster, self.topology = cluster, topology
        self.replicas: dict[int, Replica] = {}
        self.manifests: dict[int, Manifest] = {}
        """Of the shards whose state is usable."""
        self._changes: dict[int, Changes] = {}
        self._offsets: dict[Partition, int] = {}
        for number in range(topology.stored_shards):
            await_markers(cluster, topology, number, topology.outputs(number))
            self.replicas[number] = replica = read_live(cluster, topology, number)
            if manifest := replica.records.usable_manifest():
                self.manifests[number] = manifest
        if not self.manifests:
            refuse_taken_group(cluster, topology)
        if members := cluster.members(topology.job.name):
            raise InputError(
                f"{members} worker(s) of {topology.job.name!r} are running; stop them first "
                "(one that was killed counts until its session times out)"
            )

    def tasks(self) -> dict[int, Task]:
        """Return the task of each shard that has one, or raise if one is damaged."""
        return {n: task for n, replica in self.replicas.items() if (task := replica.task())}

    def store(self, number: int, task: Task | None, manifest: Manifest | None) -> None:
        """Replace a shard's state by a whole snapshot, so that no old journal is left."""
        index = self.replicas[number].records.index if number in self.replicas else ChunkIndex()
        self._changes[number] = replacing(index, task, manifest)

    def move(self, number: int, task: Task | None, positions: Mapping[Partition, Position]) -> None:
        """Store a shard that reads on from `positions`. With none, the shard is erased."""
        self.store(number, task, Manifest.of(self.topology, positions) if positions else None)
        self._offsets |= self.topology.home_offsets(number, positions)

    def commit(self) -> None:
        if not self._changes:
            return
        cluster, topology = self.cluster, self.topology
        if self._offsets:  # they claim the output topics
            refuse_taken_outputs(cluster, topology, has_state=bool(self.manifests))
            topology = topology.with_outputs(cluster)
            if topology.stored_shards < topology.shards:
                cluster.grow(topology.topics.state, topology.shards)
        writer = open_writer(topology.settings, topology.job.name, 0, claim_of(topology))
        with closing(writer):
            self._fence()
            ends = cluster.ends(map(topology.state, self._changes), committed=False)
            self._refuse_overtaken(self._has_news(ends))
            writer.begin()
            for number, changes in self._changes.items():
                writer.send(topology.state(number), list(changes.values()), list(changes))
                ends[topology.state(number)] += len(changes)
            writer.flush()
            # A worker that starts from now on waits behind these records. One that started since
            # the check above is fenced here, and if it has committed, its records show.
            self._fence()
            self._refuse_overtaken(cluster.ends(ends, committed=False) != ends)
            writer.commit(self._offsets)
            await_markers(cluster, topology, 0, list(ends))

    def _fence(self) -> None:
        cluster, topology = self.cluster, self.topology
        for number in self._changes:
            if number != 0:
                open_writer(topology.settings, topology.job.name, number).close()
            await_markers(cluster, topology, number, [topology.state(number)])

    def _has_news(self, ends: Mapping[Partition, int]) -> bool:
        read = {self.topology.state(n): replica.position for n, replica in self.replicas.items()}
        starts = {partition: read.get(partition, 0) for partition in ends}
        later = read_between(self.topology.settings, self.topology.job.name, starts, ends)
        return any(messages.offsets for messages in later)

    def _refuse_overtaken(self, is_overtaken: bool) -> None:
        if is_overtaken:
            raise InputError("a worker ran meanwhile, so nothing was changed; stop it first")
