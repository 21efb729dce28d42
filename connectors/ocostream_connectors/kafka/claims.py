"""Keep two jobs from sharing a name or an output topic.

A job says what it writes in two places: a header on each message, and a claim beside the offsets
of its consumer group. The claim is there before the first message, and the header outlasts it.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from ocostream.errors import InputError
from ocostream_connectors.kafka.clients.cluster import Cluster
from ocostream_connectors.kafka.clients.opening import read_between
from ocostream_connectors.kafka.topology import Topology
from ocostream_connectors.ownership import refuse_another_job

JOB_HEADER = "ocostream-job"

_LONGEST_TARGET = 200  # a broker takes 4,096 characters beside an offset
_LOOK_BACK = 16


class _Claim(msgspec.Struct, frozen=True, tag="ocostream"):
    events: str
    target: str | None
    writes: tuple[str, ...]


def claim_of(topology: Topology) -> str:
    """Return what a job commits beside its offsets."""
    topics, target = topology.topics, topology.job.columns.target
    claim = _Claim(
        topics.events, target if len(target) <= _LONGEST_TARGET else None, topics.outputs
    )
    return msgspec.json.encode(claim).decode()


def refuse_taken_group(cluster: Cluster, topology: Topology) -> None:
    """Raise if the job's group is another's. It is the only witness where state is lost."""
    job, notes = topology.job, cluster.group_notes(topology.job.name)
    claims = _claims(notes.values())
    owners = {(claim.events, claim.target) for claim in claims} or {(p.topic, None) for p in notes}
    if owners:
        events, target = min(owners, key=lambda owner: (not topology.reads(owner[0]), owner[0]))
        other = None if topology.reads(events) else repr(events)
        refuse_another_job(job, f"the consumer group {job.name!r}", job.name, target, other)


def refuse_taken_outputs(cluster: Cluster, topology: Topology, has_state: bool) -> None:
    """Raise if the job is about to start writing to a topic that another writes."""
    name, notes = topology.job.name, cluster.group_notes(topology.job.name)
    own = _claimed(notes.values())
    roles = dict(zip(topology.topics.outputs, ("predictions", "rejects", "state"), strict=True))
    if not (new := [topic for topic in roles if topic not in own and topic in topology.found]):
        return
    owners: dict[str, str] = {}
    for group, metadata in cluster.offset_metadata().items():
        if group != name:
            owners |= dict.fromkeys(_claimed(metadata), f"is written by the job {group!r}")
    # A job that has run before may have left neither: a claim expires with its idle group.
    may_be_ours = not own and (has_state or bool(notes))
    for topic in new:
        writers = set() if roles[topic] == "state" else _last_writers(cluster, topology, topic)
        if others := writers - {name, ""}:
            owners[topic] = f"is written by the job {min(others)!r}"
        elif "" in writers and not may_be_ours:
            owners.setdefault(topic, "holds messages of another job or program")
        if topic in owners:
            raise InputError(
                f"topic {topic!r} {owners[topic]}; give {name!r} a topic of its own, "
                f"with `{roles[topic]}` under [kafka]"
            )


def _claims(metadata: Iterable[str]) -> list[_Claim]:
    claims = []
    for text in set(metadata):
        with suppress(msgspec.DecodeError):  # other programs keep their own notes there
            # confluent-kafka sends the zero byte that ends a C string.
            claims.append(msgspec.json.decode(text.rstrip("\0"), type=_Claim))
    return claims


def _claimed(metadata: Iterable[str]) -> set[str]:
    return {topic for claim in _claims(metadata) for topic in claim.writes}


def _last_writers(cluster: Cluster, topology: Topology, topic: str) -> set[str]:
    """Return the jobs named by each partition's last messages, with "" for those that name none."""
    partitions, name = cluster.partitions(topic), topology.job.name
    starts, ends = cluster.starts(partitions), cluster.ends(partitions)
    if starts != ends and "READ" not in (cluster.rights(topic) or {"READ"}):
        return {""}
    writers = set()
    for partition in partitions:
        end, span, named = ends[partition], _LOOK_BACK, list[bytes | None]()
        while end > starts[partition] and not named:  # the last offsets may hold aborted messages
            start = max(starts[partition], end - span)
            bounds = {partition: start}, {partition: end}
            for messages in read_between(topology.settings, name, *bounds, headers=True):
                named += (dict(headers or ()).get(JOB_HEADER) for headers in messages.headers)
            end, span = start, span * _LOOK_BACK
        writers |= {(job or b"").decode(errors="replace") for job in named[-1:]}
    return writers
