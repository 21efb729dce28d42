"""The records of a state partition. Released versions wrote this layout, so it must always open.

Each named part is a checkpoint, cut into chunks under the keys `<part>#<n>`. The manifest, written
last in each transaction, says where the input stands and what the chunks add up to.

A snapshot that takes several commits puts its chunks beside the ones that they will replace, under
`<part>#<n>@<generation>`. They do not count while the manifest names that generation as a draft.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count, takewhile
from typing import NamedTuple, TypeAlias

import msgspec

from ocostream import checkpoint
from ocostream.checkpoint import State
from ocostream.checkpoint.encoding import encode_in_place
from ocostream.errors import CheckpointError, NewerReleaseError
from ocostream.stream import Job, Task
from ocostream.stream.state.progress import read_task
from ocostream_connectors.kafka.clients.cluster import Topic
from ocostream_connectors.kafka.clients.interface import Partition
from ocostream_connectors.kafka.state.spool import Spool
from ocostream_connectors.kafka.topology import START_OVER, Topology

CHUNK_BYTES = 64 << 10
MANIFEST_KEY = b"manifest"
JOURNAL = "journal/"
"""The parts `journal/<n>` are the journal's entries. All others are the snapshot of a task."""

Changes: TypeAlias = dict[bytes, bytes | None]
"""Records to send, in order. None deletes one."""
Chunk: TypeAlias = tuple[bytes, bytes | None]
"""A place, which is a key without a generation, and what belongs there."""

_with_generation = re.compile(rb"(.*#\d+)@([1-9]\d{0,8})", re.DOTALL).fullmatch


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
    """The range of entries to replay on the snapshot, after those of `earlier`."""
    earlier: tuple[tuple[int, int], ...] = ()
    """The ranges of entries that came before a snapshot which is not yet whole."""
    draft: int | None = None
    """The generation of that snapshot's chunks."""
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
    def entries(self) -> list[str]:
        """The parts to replay on the snapshot, in order."""
        return [f"{JOURNAL}{n}" for span in (*self.earlier, self.journal) for n in range(*span)]

    @property
    def events(self) -> str:
        return next(iter(self.sources))


class ChunkIndex:
    """The hash and size of each stored chunk, so that only those that differ are sent."""

    def __init__(self) -> None:
        self.size = 0
        self.draft: int | None = None
        self._chunks: dict[bytes, dict[int, tuple[int, int]]] = {}  # by place and generation
        self._total = 0
        self._replaced: list[bytes] = []  # the keys that the draft will make spent

    @property
    def digest(self) -> str:
        return f"{self._total:x}"

    def part_names(self) -> list[str]:
        firsts = (place for place in self._chunks if place.endswith(b"#0"))
        return [place[:-2].decode() for place in firsts if self._in_force(place) is not None]

    def part_keys(self, name: str) -> list[bytes]:
        return [_key(place, self._in_force(place)) for place in self._filled(_places(name))]

    def part_size(self, name: str) -> int:
        stored = map(_place_and_generation, self.part_keys(name))
        return sum(self._chunks[place][generation][1] for place, generation in stored)

    def note(self, key: bytes, chunk: bytes | None) -> None:
        """Record a chunk or its deletion."""
        place, generation = _place_and_generation(key)
        versions = self._chunks.setdefault(place, {})
        before, now = versions.pop(generation, (0, 0)), (0, 0)
        if chunk is not None:
            now = versions[generation] = _hash(key, chunk), len(chunk)
        elif not versions:
            del self._chunks[place]
        self._total ^= before[0] ^ now[0]
        self.size += now[1] - before[1]

    def cut(self, name: str, state: State | None) -> Iterator[Chunk]:
        """Yield a part's chunks, and then None for each place that it no longer fills."""
        data, places = memoryview(b"" if state is None else encode_in_place(state)), _places(name)
        del state  # it may be large, and the chunks may be taken over several commits
        for start, place in zip(range(0, len(data), CHUNK_BYTES), places, strict=False):
            yield place, bytes(data[start : start + CHUNK_BYTES])
        yield from ((place, None) for place in self._filled(places))

    def update(self, parts: Mapping[str, State | None]) -> Changes:
        """Return the records that store `parts`, of which None deletes one."""
        return self.store([chunk for name in parts for chunk in self.cut(name, parts[name])])

    def store(self, chunks: Iterable[Chunk], *, as_draft: bool = False) -> Changes:
        """Return the records for the chunks that differ. Those of a draft replace none as yet."""
        if as_draft and self.draft is None:  # keys are reused, so that no tombstones pile up
            used = {generation for versions in self._chunks.values() for generation in versions}
            self.draft = next(generation for generation in count(1) if generation not in used)
        changes: Changes = {}
        for place, chunk in chunks:
            if (old := self._in_force(place)) is not None:
                if chunk and _hash(_key(place, old), chunk) == self._chunks[place][old][0]:
                    continue
                if as_draft:
                    self._replaced.append(_key(place, old))
            if chunk or not as_draft:
                self.note(key := _key(place, self.draft if as_draft else old), chunk)
                changes[key] = chunk
        return changes

    def adopt_draft(self) -> Changes:
        """Return the records that put the draft in force, if there is one."""
        return self._end_draft(self._replaced)

    def discard_draft(self) -> Changes:
        drafted = (place for place, versions in self._chunks.items() if self.draft in versions)
        return self._end_draft([_key(place, self.draft) for place in drafted])

    def erase(self) -> Changes:
        """Return the records that delete every chunk."""
        return self._end_draft([_key(p, g) for p, held in self._chunks.items() for g in held])

    def seal(self, manifest: Manifest) -> Changes:
        """Return the record that ends a transaction."""
        ours = {"digest": self.digest, "draft": self.draft, "rules": checkpoint.LEARNING_RULES}
        return {MANIFEST_KEY: checkpoint.encode(msgspec.to_builtins(manifest) | ours)}

    def _end_draft(self, spent: list[bytes]) -> Changes:
        for key in spent:
            self.note(key, None)
        self.draft, self._replaced = None, []
        return dict.fromkeys(spent)

    def _in_force(self, place: bytes) -> int | None:
        return next((g for g in self._chunks.get(place, ()) if g != self.draft), None)

    def _filled(self, places: Iterable[bytes]) -> Iterator[bytes]:
        return takewhile(lambda place: self._in_force(place) is not None, places)


class StateRecords:
    """What a state partition holds once it is compacted."""

    def __init__(self, partition: Partition) -> None:
        self.partition = partition
        self.index = ChunkIndex()
        self._manifest: bytes | None = None
        self._chunks = Spool()

    def put(self, key: bytes, value: bytes | None) -> None:
        if key == MANIFEST_KEY:
            self._manifest = value
            with suppress(CheckpointError):
                self.index.draft = checkpoint.decode(value or b"").get("draft")
        else:
            self.index.note(key, value)
            self._chunks.put(key, value)

    def manifest(self) -> Manifest | None:
        """Return the manifest, once the chunks are known to be the ones it was written with."""
        manifest = self.last_manifest()
        is_empty = self._manifest is None and not self.index.size
        if not is_empty and not (manifest and manifest.digest == self.index.digest):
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
            stored = checkpoint.decode(self._manifest or b"")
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
        data = bytearray()
        for key in self.index.part_keys(name):
            data += self._chunks.get(key)
        return checkpoint.decode(data)

    def snapshot(self) -> Mapping[str, State]:
        names = (name for name in self.index.part_names() if not name.startswith(JOURNAL))
        return checkpoint.Lazy({name: partial(self.part, name) for name in names})


def _places(name: str) -> Iterator[bytes]:
    return (f"{name}#{number}".encode() for number in count())


def _key(place: bytes, generation: int | None) -> bytes:
    return b"%b@%d" % (place, generation) if generation else place


def _place_and_generation(key: bytes) -> tuple[bytes, int]:
    return (found[1], int(found[2])) if (found := _with_generation(key)) else (key, 0)


def _hash(key: bytes, chunk: bytes) -> int:
    hashed = hashlib.sha256(key)
    hashed.update(chunk)
    return int.from_bytes(hashed.digest()[:16])
