"""Taking over a shard: fence its last owner, restore its state, and find where to resume."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

from ocostream.errors import CheckpointError, InputError
from ocostream.estimators import from_state
from ocostream.stream import Job, Task
from ocostream.stream.state.identity import check_resumable
from ocostream_connectors.kafka import logs
from ocostream_connectors.kafka.claims import claim_of, refuse_taken_outputs
from ocostream_connectors.kafka.clients.cluster import Cluster
from ocostream_connectors.kafka.clients.interface import Partition
from ocostream_connectors.kafka.clients.opening import open_writer
from ocostream_connectors.kafka.markers import await_markers
from ocostream_connectors.kafka.state.layout import Manifest, Position
from ocostream_connectors.kafka.state.reading import read_fenced
from ocostream_connectors.kafka.state.replica import Replica
from ocostream_connectors.kafka.state.writer import StateWriter
from ocostream_connectors.kafka.topology import START_OVER, Topology
from ocostream_connectors.kafka.worker.inbox import Inbox
from ocostream_connectors.kafka.worker.merge import Merge
from ocostream_connectors.kafka.worker.sink import TransactionalSink


class Shard(NamedTuple):
    task: Task
    sink: TransactionalSink
    inboxes: list[Inbox]
    merge: Merge


def take_over(
    cluster: Cluster,
    topology: Topology,
    number: int,
    warm_start: Any,
    earlier: Replica | None,
    is_followed: bool,
) -> Shard:
    started, job, settings = time.monotonic(), topology.job, topology.settings
    with ExitStack() as on_failure:
        # Once this returns, the last owner's transaction is settled and it can write no more.
        writer = open_writer(settings, job.name, number, claim_of(topology))
        on_failure.callback(writer.close)
        await_markers(cluster, topology, number, topology.outputs(number))
        replica = read_fenced(cluster, topology, number, earlier)
        manifest, stored = replica.records.manifest(), replica.task()
        task = under_job(job, stored) if stored else Task(job, warm_start)
        if manifest:
            positions = resumed_positions(cluster, topology, number, manifest)
        else:
            positions = first_positions(cluster, topology, number, cluster.group_offsets(job.name))
            refuse_taken_outputs(cluster, topology, has_state=False)  # two jobs may start at once
        # A journal is replayed by its snapshot's settings and rules, so others need a new snapshot.
        continues = manifest and manifest.has_our_rules and task is stored
        state = StateWriter(replica.records.index, manifest if continues else None)
        sink = TransactionalSink(cluster, topology, writer, state, replica, positions)
        on_failure.pop_all()
    source = "followed" if is_followed and replica is earlier else "restored"
    logs.info(
        "shard_assigned",
        shard=number,
        state=source if stored else "warm_start" if warm_start else "new",
        offsets={str(partition): position.offset for partition, position in positions.items()},
        seconds=round(time.monotonic() - started, 3),
    )
    inboxes = [Inbox(topology, partition, start, number) for partition, start in positions.items()]
    return Shard(task, sink, inboxes, Merge(str(number), inboxes, settings.merge_wait))


def under_job(job: Job, task: Task) -> Task:
    """Return the task itself if it runs this job, or else a copy that does."""
    if task.job == job:
        return task
    parts = task.parts()
    try:
        check_resumable(job, task.job, from_state(parts["prototype"]))
    except CheckpointError as error:
        raise CheckpointError(f"{error}. After a backup with `export`, {START_OVER}") from error
    return Task.restore(job, parts)


def with_stored_shards(topology: Topology, manifests: Iterable[Manifest]) -> Topology:
    """Return the topology with as many shards as the job's state is divided into."""
    return replace(topology, kept_shards=next((m.shards for m in manifests), None))


def resumed_positions(
    cluster: Cluster, topology: Topology, number: int, manifest: Manifest
) -> dict[Partition, Position]:
    """Return where a shard carries on. A partition that was added since is read from its start."""
    topology.refuse_changes(manifest.sources)
    inputs, stored = topology.inputs(number), dict(manifest.positions)
    unread = [
        p for p in inputs if p.number < manifest.sources[p.topic].partitions and p not in stored
    ]
    if stored.keys() - inputs or any(topology.is_home(number, p) for p in unread):
        raise InputError(
            "the stored offsets are for other shards, as `key` was added or removed; change it "
            "back, or run `ocostream reset CONFIG --reshard`, which keeps the offsets"
        )
    if unread:  # release 0.2 read only a shard's own partitions of labels
        stored = group_positions(cluster, topology, unread) | stored
    return {partition: stored.get(partition, Position(0)) for partition in inputs}


def group_positions(
    cluster: Cluster, topology: Topology, partitions: list[Partition]
) -> dict[Partition, Position]:
    """Return how far the job's group has read, or where it would start."""
    offsets = cluster.starts(partitions) | cluster.group_offsets(topology.job.name)
    return {partition: Position(offsets[partition]) for partition in partitions}


def refuse_lost_offsets(cluster: Cluster, offsets: dict[Partition, int]) -> None:
    starts, ends = cluster.starts(offsets), cluster.ends(offsets, committed=False)
    for partition, offset in offsets.items():
        if not starts[partition] <= offset <= ends[partition]:
            raise InputError(
                f"the next offset of {partition} is {offset}, but it now holds {starts[partition]} "
                f"to {ends[partition]}, so messages were lost; to carry on without them, and with "
                "all that was learnt, run `ocostream reset CONFIG --keep-model`"
            )


def first_positions(
    cluster: Cluster, topology: Topology, number: int, read: Mapping[Partition, int]
) -> dict[Partition, Position]:
    """Return where a shard with no state starts, given the offsets of the job's group."""
    inputs, name = topology.inputs(number), topology.job.name
    if any(topology.is_home(number, p) for p in read.keys() & inputs):
        raise InputError(
            f"the group {name!r} has read {topology.topics.events!r} before, but "
            f"{topology.topics.state!r} holds no state. If that was another job, give this one "
            "a `name` of its own. If the state was lost, `ocostream restore CONFIG CKPT` carries "
            "on from a backup, and `ocostream reset CONFIG --keep-model` with a new model; neither "
            "predicts an event again"
        )
    starts = cluster.starts(inputs)
    return {partition: Position(starts[partition]) for partition in inputs}
