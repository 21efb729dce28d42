"""What an operator does to a job's state: read it, export it, restore it, or erase from it."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Literal

import msgspec

from ocostream.errors import CheckpointError, InputError
from ocostream.stream import Job, Task
from ocostream.stream.shards import replace_models
from ocostream.stream.task import read_shards
from ocostream_connectors.kafka.client import Partition
from ocostream_connectors.kafka.cluster import Cluster
from ocostream_connectors.kafka.settings import KafkaSettings
from ocostream_connectors.kafka.shard import refuse_foreign, under_job
from ocostream_connectors.kafka.state.layout import MANIFEST_KEY, Manifest, Position, StateRecords
from ocostream_connectors.kafka.state.reading import read_live
from ocostream_connectors.kafka.state.replica import Replica
from ocostream_connectors.kafka.state.rewrite import Rewrite, stopped
from ocostream_connectors.kafka.state.writer import StateWriter
from ocostream_connectors.kafka.topology import Topology


def read_tasks(job: Job, settings: KafkaSettings) -> dict[str, Task]:
    """Return each shard's task as last committed, without disturbing a running service."""
    with Cluster(settings) as cluster:
        topics = settings.topics(job.name)
        topology = Topology(job, settings, topics, cluster.describe([topics.state]))
        tasks = (read_live(cluster, topology, n).task() for n in range(topology.stored_shards))
        return {str(number): task for number, task in enumerate(tasks) if task}


def restore(job: Job, settings: KafkaSettings, path: str | os.PathLike[str]) -> dict[str, Task]:
    """Give a stopped job a checkpoint's models, and return its new tasks.

    Offsets and pending labels stay. A shard that has no state carries on from the group's offsets.
    """
    source = read_shards(path)
    Task(job, list(source.values()) if isinstance(source, dict) else source)  # refuse a misfit now
    with stopped(job, settings) as (cluster, topology), Rewrite(cluster, topology) as rewrite:
        topology.refuse_too_few_state_partitions()
        replicas = {number: rewrite.read(number) for number in range(topology.shards)}
        manifests = {n: _manifest(cluster, topology, replica) for n, replica in replicas.items()}
        live = {str(number): replica.task() or Task(job) for number, replica in replicas.items()}
        tasks = replace_models(job, live, source)
        for number, replica in replicas.items():
            _stage_snapshot(rewrite, replica, tasks[str(number)], manifests[number])
    return tasks


def forget(job: Job, settings: KafkaSettings, key: str | int) -> bool:
    """Erase a key's model and pending events from a stopped job. Return whether it had any."""
    with stopped(job, settings) as (cluster, topology), Rewrite(cluster, topology) as rewrite:
        replicas = map(rewrite.read, range(topology.stored_shards))
        tasks = {replica: task for replica in replicas if (task := replica.task())}
        found = [task.forget(key) for task in tasks.values()]
        # Any shard's journal may hold rows of the key that were rejected, so each is replaced.
        for replica, task in tasks.items() if any(found) else ():
            _stage_snapshot(rewrite, replica, task, _manifest(cluster, topology, replica))
    return any(found)


def _manifest(cluster: Cluster, topology: Topology, replica: Replica) -> Manifest:
    if manifest := replica.records.manifest():
        refuse_foreign(topology, manifest)
        return manifest
    inputs, name = topology.inputs(replica.records.partition.number), topology.job.name
    offsets = cluster.starts(inputs) | cluster.group_offsets(name)
    return Manifest(name, topology.sources, [(p, Position(offsets[p])) for p in inputs])


def _stage_snapshot(rewrite: Rewrite, replica: Replica, task: Task, manifest: Manifest) -> None:
    changes = StateWriter(replica.records.index, None).changes(task, manifest)
    rewrite.stage(replica.records.partition.number, changes, dict(manifest.positions))


def reset(
    job: Job,
    settings: KafkaSettings,
    *,
    to: Literal["earliest", "latest"] = "earliest",
    keep_model: bool = False,
) -> list[str]:
    """Forget the state and move to one end of the input, and return the shards that were reset.

    With `keep_model` the state stays, and "earliest" means the earliest message not yet processed.
    """
    with stopped(job, settings) as (cluster, topology):
        if topology.stored_shards < topology.shards and not keep_model:
            cluster.grow(topology.topics.state, topology.shards)
        else:
            topology.refuse_too_few_state_partitions()
        with Rewrite(cluster, topology) as rewrite:
            for number in range(max(topology.shards, topology.stored_shards)):
                replica = rewrite.read(number)
                records = replica.records
                _refuse_anothers(topology, records)
                if keep_model and (task := replica.task()):
                    under_job(job, task)  # or `serve` would refuse what we said was kept
                kept = records.manifest() if keep_model else None
                changes = {} if keep_model else records.index.erase() | {MANIFEST_KEY: None}
                positions = _reset_positions(cluster, topology, number, to, kept)
                manifest = msgspec.structs.replace(
                    kept or Manifest(job.name, {}, []),
                    sources=topology.sources,
                    positions=list(positions.items()),
                    follows=None,
                )
                if positions:
                    changes |= records.index.seal(manifest)
                rewrite.stage(number, changes, positions)
        return [str(number) for number in range(topology.shards)]


def _reset_positions(
    cluster: Cluster, topology: Topology, number: int, to: str, kept: Manifest | None
) -> dict[Partition, Position]:
    inputs = topology.inputs(number) if number < topology.shards else []
    ends = cluster.ends(inputs)
    offsets = ends if to == "latest" else cluster.starts(inputs)
    positions = {partition: Position(offset) for partition, offset in offsets.items()}
    for partition, position in (_still_valid(topology, kept) if kept else {}).items():
        if partition in ends and position.offset <= ends[partition]:
            positions[partition] = max(positions[partition], position)
    return positions


def _refuse_anothers(topology: Topology, records: StateRecords) -> None:
    with suppress(CheckpointError):  # damaged state is what a reset is for
        if (manifest := records.manifest()) and manifest.name != topology.job.name:
            refuse_foreign(topology, manifest)


def _still_valid(topology: Topology, manifest: Manifest) -> dict[Partition, Position]:
    """Return the stored positions in topics that are still the same ones."""
    before, now = manifest.sources, topology.sources
    counts = {topic.partitions for topic in (*before.values(), *now.values())}
    if topology.job.columns.key and len(counts) > 1:
        raise InputError("the partition count changed and keys have moved; leave out --keep-model")
    same = {name for name in before.keys() & now.keys() if before[name].is_same(now[name])}
    return {partition: at for partition, at in manifest.positions if partition.topic in same}
