"""A snapshot that takes many commits. No broker."""

import pytest

from ocostream import checkpoint
from ocostream.stream import Batch, Task
from ocostream_connectors.kafka.state import writer
from ocostream_connectors.kafka.state.layout import CHUNK_BYTES
from tests.history.streams import job_of, payments
from tests.kafka.rig import messages
from tests.kafka.test_journal import MANIFEST, Shard

JOB = job_of(max_entities=1200)


@pytest.fixture(autouse=True)
def small_shares(monkeypatch):
    monkeypatch.setattr(writer, "SHARE_BYTES", 4 * CHUNK_BYTES)
    monkeypatch.setattr(writer, "REPLAY_SECONDS", 0.05)


def traffic():
    return messages(JOB, payments(3000, cards=2000, churn=2), rows=60)


def stored(task):
    """Return the bytes of a task, as a restore would leave them."""
    return checkpoint.encode(Task.restore(None, task.parts()).parts())


def held_keys(shard):
    return {key for key, value in dict(shard.log).items() if value is not None}


def test_every_commit_is_small_and_a_kill_in_a_snapshot_loses_nothing():
    shard, unbroken = Shard(JOB), Task(JOB)
    follower = shard.feed()
    followed, drafts, switches = follower.task(), [], 0
    for batch in traffic():
        shard.take(batch, seconds=0.01)
        unbroken.process(batch.rows, batch.is_label)
        assert sum(map(len, filter(None, shard.commit().values()))) < 6 * CHUNK_BYTES
        assert shard.feed(follower).task() is followed
        drafts.append(follower.records.manifest().draft is not None)
        is_killed, has_switched = drafts[-3:] == [False, True, True], drafts[-2:] == [True, False]
        if is_killed or has_switched:
            switches += has_switched
            restored = shard.feed(compacted=True)
            assert stored(restored.task()) == stored(unbroken)
            if is_killed:
                shard.hand_over_to(restored)
    assert switches >= 3
    assert unbroken.status().history.forgotten > 0
    assert stored(followed) == stored(unbroken)

    while shard.state.has_snapshot_to_write:
        shard.commit()
    records = shard.feed(compacted=True).records
    wanted = {*records.snapshot(), *records.manifest().entries}
    unused = held_keys(shard).difference(*map(records.index.part_keys, wanted))
    assert len(unused) == 2, "only the manifest, and the entry that followers need, are left over"


def test_rows_wait_for_a_snapshot_that_falls_behind_them():
    shard, longest = Shard(JOB), 0.0
    for batch in traffic():
        shard.take(batch, seconds=1.0)
        shard.commit()
        while shard.state.is_snapshot_behind:
            shard.commit()
        longest = max(longest, checkpoint.decode(shard.log[-1][1])["replay_seconds"])
    assert 0.04 < longest < 1.5 * writer.REPLAY_SECONDS


def test_an_erasure_leaves_nothing_of_a_draft():
    shard = Shard(JOB)
    shard.take(Batch(payments(1500).to_batches()[0].drop_columns(["y", "known"])), seconds=1.0)
    shard.commit()
    replica = shard.feed()
    assert replica.records.manifest().draft
    (task := replica.task()).forget_pending()
    shard.log += writer.replacing(replica.records.index, task, MANIFEST).items()
    assert not any(b"@" in key or key.startswith(b"journal/") for key in held_keys(shard))
    assert stored(shard.feed(compacted=True).task()) == stored(task)
