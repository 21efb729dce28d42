"""Change the state of all of a stopped job's shards, in one transaction."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace

from ocostream.errors import InputError
from ocostream.stream import Job
from ocostream_connectors.kafka.claims import claim_of, refuse_taken_group, refuse_taken_outputs
from ocostream_connectors.kafka.client import Partition
from ocostream_connectors.kafka.client_factory import open_writer
from ocostream_connectors.kafka.cluster import Cluster
from ocostream_connectors.kafka.markers import await_markers
from ocostream_connectors.kafka.settings import KafkaSettings
from ocostream_connectors.kafka.state.layout import Changes, ChunkIndex, Manifest, Position
from ocostream_connectors.kafka.state.reading import read_between, read_live
from ocostream_connectors.kafka.state.replica import Replica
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
            if not replica.records.is_damaged and (manifest := replica.records.manifest()):
                self.manifests[number] = manifest
        if not self.manifests:
            refuse_taken_group(cluster, topology)
        if members := cluster.members(topology.job.name):
            raise InputError(
                f"{members} worker(s) of {topology.job.name!r} are running; stop them first "
                "(one that was killed counts until its session times out)"
            )

    def index(self, number: int) -> ChunkIndex:
        return self.replicas[number].records.index if number in self.replicas else ChunkIndex()

    def stage(self, number: int, changes: Changes, positions: Mapping[Partition, Position]) -> None:
        self._changes[number] = changes
        self._offsets |= {partition: position.offset for partition, position in positions.items()}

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
            self._refuse_overtaken(any(self._has_news(*end) for end in ends.items()))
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

    def _has_news(self, partition: Partition, end: int) -> bool:
        replica = self.replicas.get(partition.number)
        later = read_between(self.topology, partition, replica.position if replica else 0, end)
        return any(messages.offsets for messages in later)

    def _refuse_overtaken(self, is_overtaken: bool) -> None:
        if is_overtaken:
            raise InputError("a worker ran meanwhile, so nothing was changed; stop it first")
