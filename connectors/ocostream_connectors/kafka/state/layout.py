"""The records of a state partition. Released versions wrote this layout, so it must always open.

Each named part is a checkpoint, cut into chunks under the keys `<part>#<n>`. The manifest, written
last in each transaction, says where the input stands and what the chunks add up to.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import count, takewhile
from typing import NamedTuple, TypeAlias

import msgspec

from ocostream import checkpoint
from ocostream.checkpoint import State
from ocostream.errors import CheckpointError, NewerReleaseError
from ocostream.stream import Job, Task
from ocostream.stream.state.progress import read_task
from ocostream_connectors.kafka.clients.cluster import Topic
from ocostream_connectors.kafka.clients.interface import Partition
from ocostream_connectors.kafka.topology import START_OVER, Topology

CHUNK_BYTES = 64 << 10
MANIFEST_KEY = b"manifest"
JOURNAL = "journal/"
"""The parts `journal/<n>` are the journal's entries. All others are the snapshot of a task."""

Changes: TypeAlias = dict[bytes, bytes | None]
"""Records to send, in order. None deletes one."""


class Position(NamedTuple):
    """The next message to read, and how many of its rows are done already."""

    offset: int
    rows: int = 0


class Manifest(msgspec.Struct, frozen=True):
    name: str
    sources: dict[str, Topic]
    positions: list[tuple[Partition, Position]]
    digest: str = ""
    """The XOR of all chunks' hashes, so that its size and cost follow only what changed."""
    journal: tuple[int, int] = (0, 0)
    """The range of entries to replay on the snapshot."""
    follows: str | None = None
    """The digest of the state that the journal's newest entry turns into this one."""
    replay_seconds: float = 0.0
    shards: int = 1
    """How many the job has if it has a key."""
    rules: int = checkpoint.LEARNING_RULES
    """The version of the learning rules by which the journal's rows were learnt."""

    @classmethod
    def of(cls, topology: Topology, positions: Mapping[Partition, Position]) -> Manifest:
        shards = topology.keyed_shards
        return cls(topology.job.name, topology.sources, list(positions.items()), shards=shards)

    @property
    def has_our_rules(self) -> bool:
        return self.rules == checkpoint.LEARNING_RULES

    @property
    def events(self) -> str:
        return next(iter(self.sources))


class ChunkIndex:
    """The hash and size of each stored chunk, so that only those that differ are sent."""

    def __init__(self) -> None:
        self.size = 0
        self._chunks: dict[bytes, tuple[int, int]] = {}
        self._total = 0

    @property
    def digest(self) -> str:
        return f"{self._total:x}"

    def part_names(self) -> list[str]:
        return [key[:-2].decode() for key in self._chunks if key.endswith(b"#0")]

    def part_size(self, name: str) -> int:
        stored = takewhile(self._chunks.__contains__, _keys(name))
        return sum(self._chunks[key][1] for key in stored)

    def note(self, key: bytes, chunk: bytes | None) -> bool:
        """Record a chunk or its deletion, and return whether that is a change."""
        before, now = self._chunks.pop(key, (0, 0)), (0, 0)
        if chunk is not None:
            hashed = hashlib.sha256(key)
            hashed.update(chunk)
            now = self._chunks[key] = int.from_bytes(hashed.digest()[:16]), len(chunk)
        self._total ^= before[0] ^ now[0]
        self.size += now[1] - before[1]
        return before != now

    def update(self, parts: Mapping[str, State | None]) -> Changes:
        """Return the records that store `parts`, of which None deletes one."""
        changes: Changes = {}
        for name, state in parts.items():
            data, keys = b"" if state is None else checkpoint.encode(state), _keys(name)
            for start, key in zip(range(0, len(data), CHUNK_BYTES), keys, strict=False):
                if self.note(key, chunk := data[start : start + CHUNK_BYTES]):
                    changes[key] = chunk
            for spent in takewhile(self._chunks.__contains__, keys):
                self.note(spent, None)
                changes[spent] = None
        return changes

    def erase(self) -> Changes:
        """Return the records that delete every chunk."""
        changes: Changes = dict.fromkeys(self._chunks)
        self._chunks, self._total, self.size = {}, 0, 0
        return changes

    def seal(self, manifest: Manifest) -> Changes:
        """Return the record that ends a transaction."""
        ours = {"digest": self.digest, "rules": checkpoint.LEARNING_RULES}
        return {MANIFEST_KEY: checkpoint.encode(msgspec.to_builtins(manifest) | ours)}


class StateRecords:
    """What a state partition holds once it is compacted."""

    def __init__(self, partition: Partition) -> None:
        self.partition = partition
        self.index = ChunkIndex()
        self._values: dict[bytes, bytes] = {}

    def put(self, key: bytes, value: bytes | None) -> None:
        if key != MANIFEST_KEY:
            self.index.note(key, value)
        if value is None:
            self._values.pop(key, None)
        else:
            self._values[key] = value

    def manifest(self) -> Manifest | None:
        """Return the manifest, once the chunks are known to be the ones it was written with."""
        manifest = self.last_manifest()
        if self._values and not (manifest and manifest.digest == self.index.digest):
            cause = "records are missing or altered" if manifest else "its manifest cannot be read"
            raise CheckpointError(
                f"the state in {self.partition} cannot be used ({cause}). With a backup, "
                "`ocostream restore CONFIG CKPT` carries on from where the job stopped. "
                f"Without, {START_OVER}"
            )
        return manifest

    def usable_manifest(self) -> Manifest | None:
        """Return the manifest, or None if the state is absent or damaged."""
        manifest = self.last_manifest()
        return manifest if manifest and manifest.digest == self.index.digest else None

    def last_manifest(self) -> Manifest | None:
        """Return the manifest if it can be read, whatever has become of the chunks."""
        with self.ignoring_damage():
            stored = checkpoint.decode(self._values.get(MANIFEST_KEY, b""))
            fields = checkpoint.upgraded_manifest(stored)
            checkpoint.refuse_newer_rules(fields["rules"])  # first, as other fields may differ
            return msgspec.convert(fields, Manifest)
        return None

    def job(self) -> Job | None:
        """Return the job that the snapshot was stored under, if that can be read."""
        with self.ignoring_damage():
            return read_task(checkpoint.upgraded_task(self.snapshot())).job
        return None

    def refuse_newer_parts(self) -> None:
        """Raise if any part is a newer release's, which only opening them all can show."""
        with self.ignoring_damage():
            Task.restore(None, self.snapshot())

    @contextmanager
    def ignoring_damage(self) -> Iterator[None]:
        """Leave the block if the state cannot be read, but raise if it is a newer release's."""
        try:
            with checkpoint.refusing_inconsistency():
                yield
        except NewerReleaseError as error:
            raise NewerReleaseError(f"the state in {self.partition}: {error}") from error
        except CheckpointError:
            pass

    def part(self, name: str) -> State:
        keys = takewhile(self._values.__contains__, _keys(name))
        return checkpoint.decode(b"".join(map(self._values.__getitem__, keys)))

    def snapshot(self) -> Mapping[str, State]:
        names = (name for name in self.index.part_names() if not name.startswith(JOURNAL))
        return checkpoint.Lazy({name: partial(self.part, name) for name in names})


def _keys(name: str) -> Iterator[bytes]:
    return (f"{name}#{number}".encode() for number in count())
