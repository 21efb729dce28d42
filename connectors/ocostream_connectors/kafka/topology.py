"""How a job's topics divide into shards."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ocostream.errors import InputError
from ocostream.schema.names import HEADERS, PARTITION
from ocostream.stream import Job
from ocostream_connectors.kafka.clients.cluster import Cluster, Topic
from ocostream_connectors.kafka.clients.interface import MessageReader, Partition
from ocostream_connectors.kafka.clients.opening import open_reader
from ocostream_connectors.kafka.settings import KafkaSettings, Topics

if TYPE_CHECKING:
    from ocostream_connectors.kafka.state.layout import Position

# The open segment is never compacted, so its size and age bound the stale state that a restore
# reads. Hosted services refuse some settings, so each choice after the first asks for less.
_COMPACT = {"cleanup.policy": "compact"}
_SMALL = _COMPACT | {"segment.bytes": str(64 << 20), "delete.retention.ms": "600000"}
_PROMPT = _SMALL | {"segment.ms": "600000", "max.compaction.lag.ms": "3600000"}
_STATE_CONFIGS = (_PROMPT, _SMALL, _COMPACT)

START_OVER = (
    "`ocostream reset CONFIG` starts afresh: it erases what was learnt, and predicts every event "
    "again unless given `--to latest`"
)
_KEEP_MODEL = "`ocostream reset CONFIG --keep-model`"


@dataclass(frozen=True)
class Topology:
    """Of n shards, shard s is the home of each input partition p with p % n == s.

    It reads those, commits their offsets and writes their rejects. It also reads all the rest of
    a separate labels topic, whose producer may partition in any way.

    Partitioners take a key's hash modulo the count. So when a count is multiplied, every key stays
    with its shard, and the job carries on with the shards that it has.
    """

    job: Job
    settings: KafkaSettings
    topics: Topics
    found: Mapping[str, Topic]
    kept_shards: int | None = None
    """How many shards the stored state is divided into, once that is known."""
    moved_from: str | None = None
    """The events topic that the job is leaving."""

    @classmethod
    def discover(cls, cluster: Cluster, job: Job, settings: KafkaSettings) -> Topology:
        """Look at the topics as they are, and refuse those that cannot work."""
        topics = settings.topics(job.name)
        if settings.labels and not job.labels:
            raise InputError("`labels` under [kafka] needs a [labels] section")
        if settings.client == "confluent" and not (job.name.isascii() and job.name.isprintable()):
            raise InputError(
                'client = "confluent" cannot commit for a `name` that is not plain ASCII'
            )
        found = cluster.describe(set(topics))
        if missing := [name for name in topics.inputs if name not in found]:
            raise InputError(
                f"topic {missing[0]!r} does not exist; create it, or fill it with "
                "`ocostream produce CONFIG FILE`"
            )
        if topics.state in found and cluster.cleanup_policy(topics.state) != "compact":
            raise InputError(
                f"topic {topics.state!r} would lose the model to retention; "
                "if it is this job's alone, set its cleanup.policy to compact; if not, name "
                "another `state` topic"
            )
        return cls(job, settings, topics, found)

    def with_outputs(self, cluster: Cluster) -> Topology:
        """Create the topics that the service writes, where they are missing."""
        for name in self.missing_outputs:
            self.create_output(cluster, name)
        return replace(self, found={**self.found, **cluster.describe(self.topics.outputs)})

    def create_output(self, cluster: Cluster, name: str, dry_run: bool = False) -> None:
        choices = _STATE_CONFIGS if name == self.topics.state else ()
        cluster.create(name, self.shards, *choices, dry_run=dry_run)

    @property
    def missing_outputs(self) -> list[str]:
        return [name for name in self.topics.outputs if name not in self.found]

    def reads(self, events: str) -> bool:
        return events in (self.topics.events, self.moved_from)

    @property
    def shards(self) -> int:
        return self.keyed_shards if self.job.columns.key else 1

    @property
    def keyed_shards(self) -> int:
        return self.kept_shards or self.found[self.topics.events].partitions

    @property
    def stored_shards(self) -> int:
        state = self.found.get(self.topics.state)
        return state.partitions if state else 0

    @property
    def sources(self) -> dict[str, Topic]:
        return {name: self.found[name] for name in self.topics.inputs}

    @property
    def reads_headers(self) -> bool:
        return any(name.startswith(HEADERS) for name in self.job.selector.metadata)

    def open_input(self, offsets: Mapping[Partition, int]) -> MessageReader:
        return open_reader(self.settings, self.job.name, offsets, self.reads_headers)

    def inputs(self, shard: int) -> list[Partition]:
        own = slice(shard, None, self.shards)
        return [
            Partition(name, number)
            for name, topic in self.sources.items()
            for number in range(topic.partitions)[slice(None) if self.is_shared(name) else own]
        ]

    def is_home(self, shard: int, partition: Partition) -> bool:
        return partition.number % self.shards == shard

    def is_shared(self, topic: str) -> bool:
        return topic != self.topics.events and self.shards > 1

    def home_offsets(
        self, shard: int, positions: Mapping[Partition, Position]
    ) -> dict[Partition, int]:
        """Return what a shard commits for the job's group."""
        return {p: at.offset for p, at in positions.items() if self.is_home(shard, p)}

    def output(self, topic: str, shard: int) -> Partition:
        return Partition(topic, shard % self.found[topic].partitions)

    def outputs(self, shard: int) -> list[Partition]:
        """Return the partitions that a shard's transactions write."""
        results = (self.topics.predictions, self.topics.rejects)
        return [
            *(self.output(topic, shard) for topic in results if topic in self.found),
            self.state(shard),
        ]

    def state(self, shard: int) -> Partition:
        return Partition(self.topics.state, shard)

    def refuse_too_few_state_partitions(self) -> None:
        if 0 < self.stored_shards < self.shards:
            raise InputError(
                f"the job has {self.shards} shards, but topic {self.topics.state!r} has "
                f"{self.stored_shards} partitions; add partitions to it"
            )

    def refuse_moved_keys(self) -> None:
        """Raise unless each key's events all come to one shard, as they did before."""
        if self.job.columns.key == PARTITION and not self.job.labels:
            return
        name, topic = self.topics.events, self.found[self.topics.events]
        if topic.partitions % self.shards:
            multiple = topic.partitions + -topic.partitions % self.shards
            raise InputError(
                f"topic {name!r} has {topic.partitions} partitions, which is no multiple of the "
                f"job's {self.shards} shards, so keys would leave their models. Raise it to "
                f"{multiple} partitions, and the job carries on. Or `ocostream reset CONFIG "
                "--reshard` keeps the models and the offsets, but not the figures"
            )

    def refreshed(self, cluster: Cluster) -> Topology:
        """Take in the input's new partitions, and raise on any other change."""
        now = {name: cluster.topic(name) for name in self.topics.inputs}
        topology = replace(self, found={**self.found, **now}, kept_shards=self.shards)
        topology.refuse_changes(self.sources)
        return topology

    def refuse_changes(self, before: Mapping[str, Topic]) -> None:
        """Raise unless the input topics are those that state was built from, or have only grown."""
        if before.keys() != self.sources.keys():
            raise InputError(
                f"the state in {self.topics.state!r} comes from {', '.join(before)}, not "
                f"{', '.join(self.sources)}; change `labels` back or, if that is meant, run "
                f"{_KEEP_MODEL}, which keeps the models and the place among the events"
            )
        for name, now in self.sources.items():
            if not now.continues(before[name]):
                raise InputError(
                    f"topic {name!r} was deleted and made again; {_KEEP_MODEL} keeps the models "
                    "and reads it from its start, or with `--to latest` skips what it holds now"
                )
        name, columns = self.topics.events, self.job.columns
        was, count = before[name].partitions, self.sources[name].partitions
        if columns.entities and columns.key == PARTITION and not self.job.labels and count != was:
            raise InputError(
                f"topic {name!r} grew from {was} to {count} partitions, so some entities have "
                "left the partition that holds their history. `ocostream reset CONFIG --reshard` "
                "carries on with the models and the offsets, and those entities start afresh"
            )
        self.refuse_moved_keys()
