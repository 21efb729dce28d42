"""Store a shard again from memory, when its state partition is lost under a live worker."""

from __future__ import annotations

from contextlib import closing

from ocostream.errors import NewerReleaseError
from ocostream_connectors.kafka import logs
from ocostream_connectors.kafka.claims import claim_of
from ocostream_connectors.kafka.clients.cluster import Cluster
from ocostream_connectors.kafka.clients.opening import open_writer
from ocostream_connectors.kafka.markers import await_markers
from ocostream_connectors.kafka.state.reading import read_fenced, read_live
from ocostream_connectors.kafka.topology import Topology
from ocostream_connectors.kafka.worker.shard import Shard


def rescue(cluster: Cluster, topology: Topology, number: int, shard: Shard) -> None:
    """Commit a whole snapshot of a shard that has stopped, unless its stored state is usable.

    After a `BrokerError` this may be called again.
    """
    name, state, sink = topology.job.name, topology.topics.state, shard.sink
    topics = cluster.describe([state, *topology.topics.inputs])
    if not topics.keys() >= set(topology.topics.inputs):  # no offsets could be committed
        return
    found = topics.get(state)
    is_there = found is not None and number < found.partitions
    # Look before fencing: most often the partition changed because another worker took it over.
    try:
        if is_there and read_live(cluster, topology, number).records.usable_manifest():
            return
    except NewerReleaseError:
        return
    if sink.has_committed_all(cluster.group_offsets(name)) is None:
        return
    if found is None:
        topology.create_output(cluster, state)
    elif not is_there:
        cluster.grow(state, topology.shards)
    with closing(open_writer(topology.settings, name, number, claim_of(topology))) as writer:
        await_markers(cluster, topology, number, topology.outputs(number))
        replica = read_fenced(cluster, topology, number)
        is_committed = sink.has_committed_all(cluster.group_offsets(name))
        if is_committed is None or replica.records.usable_manifest():
            return
        sink.commit_anew(writer, replica.records.index, shard.task, resend=not is_committed)
        await_markers(cluster, topology, number, topology.outputs(number))
    cause = "the stored state was deleted or altered, so it was written again from memory"
    if cluster.cleanup_policy(state) != "compact":
        cause += "; set the topic's cleanup.policy to compact alone, or no worker will start"
    logs.warning("state_rewritten", shard=number, topic=state, cause=cause)
