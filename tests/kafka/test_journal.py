"""A snapshot and its journal rebuild the task, for a restore and for a follower. No broker."""

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from ocostream.errors import CheckpointError
from ocostream.stream import Batch, Reject, Task
from ocostream_connectors.kafka.clients.cluster import Topic
from ocostream_connectors.kafka.clients.interface import Messages, Partition
from ocostream_connectors.kafka.state import journal, writer
from ocostream_connectors.kafka.state.layout import CHUNK_BYTES, ChunkIndex, Manifest, StateRecords
from ocostream_connectors.kafka.state.replica import Replica
from tests.kafka.rig import KEYED_LATE, PLAIN, clicks, messages, weights

PARTITION, MANIFEST = Partition("state", 0), Manifest("job", {}, [])


class Shard:
    """A task and its writer, over a list that stands for the state partition."""

    def __init__(self, job):
        self.log, self.task, self.state = [], Task(job), writer.StateWriter(ChunkIndex(), None)
        self.commit()

    def take(self, batch, seconds=0.0):
        count = len(batch.rows)
        is_label = np.zeros(count, bool) if batch.is_label is None else batch.is_label
        batch = Batch(batch.rows, is_label, unreadable=batch.unreadable, stamps=np.arange(count))
        journal.replay(self.task, batch)
        self.state.add(batch, seconds)

    def commit(self):
        changes = self.state.changes(self.task, MANIFEST)
        self.log += changes.items()
        return changes

    def feed(self, replica=None, stop=None, compacted=False):
        replica, stop = replica or Replica(PARTITION, Topic(1, "id"), 0), stop or len(self.log)
        latest = {key: offset for offset, (key, _) in enumerate(self.log)}
        offsets = range(replica.position, stop)
        if compacted:
            offsets = [o for o in offsets if latest[self.log[o][0]] == o and self.log[o][1]]
        keys, values = ([self.log[offset][j] for offset in offsets] for j in range(2))
        replica.add(Messages(PARTITION, offsets, offsets, keys, values, stop))
        return replica

    def hand_over_to(self, replica):
        self.task = self.feed(replica).task()
        self.state = writer.StateWriter(replica.records.index, replica.records.manifest())


def facts(task):
    status = task.status()
    return status.consumed, status.rejected, status.join, status.reading.running, weights(task)


@pytest.mark.parametrize("seed", range(4))
def test_restores_and_followers_equal_the_task_through_snapshots_and_takeovers(seed, monkeypatch):
    monkeypatch.setattr(writer, "REPLAY_SECONDS", 0.005)
    random, shard = np.random.default_rng(seed), Shard(KEYED_LATE)
    follower, unbroken = shard.feed(), Shard(KEYED_LATE)
    followed = follower.task()
    for whole in messages(KEYED_LATE, clicks(900, users=3, seed=seed), rows=20):
        for part in np.array_split(np.arange(len(whole.rows)), random.integers(1, 4)):
            rows = whole.rows.take(part)
            rows = rows.select([n for n in rows.schema.names if rows[n].null_count < len(rows)])
            bad = [Reject(0, None, "malformed", "")] * int(random.integers(2))
            for each in (shard, unbroken):
                each.take(Batch(rows, whole.is_label[part], unreadable=bad), seconds=0.01)
        shard.commit()
        shard.feed(follower, stop=len(shard.log) - 1)  # a commit shows whole or not at all
        if random.random() < 0.3:
            assert shard.feed(follower).task() is followed
            assert facts(followed) == facts(shard.task)
        if random.random() < 0.15:
            shard.hand_over_to(follower)
            follower = shard.feed(compacted=True)
            followed = follower.task()
    assert facts(shard.feed(compacted=True).task()) == facts(unbroken.task)


def test_a_commit_costs_what_its_rows_do_and_the_topic_stays_bounded(monkeypatch):
    monkeypatch.setattr(writer, "_REPLAY_SECONDS_A_BYTE", 0)
    monkeypatch.setattr(writer, "REPLAY_SECONDS", 0.03)
    table = clicks(22_000)
    table = table.set_column(6, "page", pa.array([f"p{n % 20_000}" for n in range(len(table))]))
    shard = Shard(PLAIN)
    shard.take(Batch(table[:20_000].to_batches()[0]), seconds=1.0)
    assert sum(map(len, filter(None, shard.commit().values()))) > 2 << 20
    sizes = []
    for rows in table[20_000:].to_batches(10):
        shard.take(Batch(rows), seconds=0.002)
        sizes.append(sum(map(len, filter(None, shard.commit().values()))))
    assert sum(size > 2000 for size in sizes) == 3  # the snapshots, one in 50 commits
    assert len({key for key, _ in shard.log if key.startswith(b"journal/")}) <= 52
    assert facts(shard.feed(compacted=True).task()) == facts(shard.task)


def test_a_backlog_that_outweighs_the_snapshot_is_not_journalled():
    shard = Shard(PLAIN)
    follower = shard.feed()
    before = follower.task()
    shard.take(Batch(clicks(30_000).to_batches()[0]))
    assert not any(key.startswith(b"journal/") for key in shard.commit())
    assert facts(shard.feed(follower).task()) == facts(shard.task)
    assert before.status().consumed == 0


def test_a_follower_that_missed_deletions_notices():
    shard = Shard(PLAIN)
    for rows in clicks(30).to_batches(10):
        shard.take(Batch(rows))
        shard.commit()
    follower = shard.feed()
    follower.task()
    assert shard.state.request_quick_snapshot()
    shard.commit()
    with pytest.raises(CheckpointError, match="missing or altered"):
        shard.feed(follower, compacted=True)


def stored(changes, records=None):
    records = records or StateRecords(PARTITION)
    for key, value in changes.items():
        records.put(key, value)
    return records


def test_only_changed_chunks_are_sent_and_spent_ones_deleted():
    index, large = ChunkIndex(), np.ones(10 * CHUNK_BYTES, np.uint8)
    records = stored(index.update({"a#1": {"x": large}, "b": {"x": 1}}))
    large[4 * CHUNK_BYTES] = 2
    changes = index.update({"a#1": {"x": large}, "b": {"x": 1}})
    assert list(changes) == [b"a#1#4", b"a#1#10"]  # the last chunk holds the checksum
    stored(changes, records)
    stored(index.update({"a#1": {"x": 2}, "b": None}) | index.seal(MANIFEST), records)
    assert records.manifest() == msgspec.structs.replace(MANIFEST, digest=index.digest)
    assert records.snapshot() == {"a#1": {"x": 2}}
    assert records.index.size == index.part_size("a#1") < 100


@pytest.mark.parametrize("seed", range(20))
def test_damaged_state_is_never_loaded(seed):
    index, random = ChunkIndex(), np.random.default_rng(seed)
    parts = {"a": {"x": random.random(CHUNK_BYTES // 4)}, "journal/1": {"runs": []}}
    changes = index.update(parts) | index.seal(MANIFEST)
    key = list(changes)[random.integers(len(changes))]
    value = bytearray(changes.pop(key))
    value[random.integers(len(value))] ^= 1
    if seed % 2:
        changes[key] = bytes(value)
    with pytest.raises(CheckpointError, match="ocostream reset"):
        stored(changes).manifest()
