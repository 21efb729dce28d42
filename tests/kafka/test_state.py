"""State is restored whatever its size or compaction, and unusable state stops the service."""

import json
import time
from contextlib import closing, suppress
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from kafka import TopicPartition
from kafka.record import MemoryRecords

from ocostream.errors import InputError
from ocostream.stream import Batch, Model
from ocostream_connectors import kafka
from ocostream_connectors.kafka.clients.interface import Partition
from ocostream_connectors.kafka.clients.opening import open_writer
from tests.kafka.rig import KEYED, PLAIN, backtest, clicks, messages, wait_for, weights


def served(rig, count=200):
    rig.produce(batches := messages(rig.job, clicks(count)))
    rig.serve()
    return batches


def state_bytes(rig):
    return sum(len(message.value() or b"") for message in rig.read(rig.topics.state))


def has_empty_marker(broker, topic):
    for segment in (broker.folder / "data" / f"{topic}-0").glob("*.log"):
        with suppress(FileNotFoundError):
            batches = iter(MemoryRecords(segment.read_bytes()).next_batch, None)
            if any(batch.is_control_batch and not list(batch) for batch in batches):
                return True
    return False


def test_large_state_restores_and_a_commit_writes_only_what_changed(rig_for):
    rig, random = rig_for(KEYED, format="arrow"), np.random.default_rng(0)
    features = {f"x{j}": random.normal(size=301) for j in range(400)}
    table = pa.table(
        {"id": range(301), "user": np.arange(301) % 300, "y": [True] * 301, **features}
    )
    rig.produce(first := messages(KEYED, table[:-1]))
    rig.serve()
    whole = state_bytes(rig)
    rig.produce(last := messages(KEYED, table[-1:]))
    rig.serve()
    assert whole > 10 << 20
    assert state_bytes(rig) - whole < whole / 10
    assert rig.predictions() == backtest(rig.job, first + last)[1]


def test_a_compacted_state_topic_restores(rig_for, broker, client):
    rig, batches = rig_for(PLAIN, client=client), messages(PLAIN, clicks(500), rows=100)
    eager = {"segment.ms": "100", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0"}
    rig.cluster.create(rig.topics.state, 1, {"cleanup.policy": "compact", **eager})
    rig.produce()
    with rig.serving():
        for done, batch in enumerate(batches[:-1], 1):
            rig.produce([batch])
            wait_for(lambda done=done: rig.committed() == 100 * done)

    # Compaction empties the marker of an aborted transaction, and keeps it if nothing follows.
    with closing(open_writer(rig.settings, f"{rig.job.name}-earlier", 0)) as earlier:
        earlier.begin()
        earlier.send(Partition(rig.topics.state, 0), [None], [b"filler"])
        earlier.flush()
        open_writer(rig.settings, f"{rig.job.name}-earlier", 0).close()

    def compacted():
        # Only closed segments are cleaned, and a marker is emptied on a later pass than its data.
        rig.send([None], rig.topics.state, keys=[b"filler"])
        time.sleep(0.3)
        return has_empty_marker(broker, rig.topics.state)

    wait_for(compacted, seconds=45)
    assert sum(message.key() == b"manifest" for message in rig.read(rig.topics.state)) < 4
    rig.produce(batches[-1:])
    rig.serve()
    rig.assert_equals_backtest(batches)


def test_state_from_another_model_or_job_is_refused_and_kept(rig_for):
    rig = rig_for(PLAIN)
    batches = served(rig)
    hinge = msgspec.structs.replace(rig.job, model=Model(kind="hinge"))
    serve, keep = partial(kafka.serve, until_idle=True), partial(kafka.reset, keep_model=True)
    for attempt in (kafka.check, serve, keep):
        with pytest.raises(InputError, match=r"kind.*ocostream reset"):
            attempt(hinge, rig.settings)
    shared = msgspec.structs.replace(rig.settings, state=rig.topics.state)
    for attempt in (kafka.reset, serve):
        with pytest.raises(InputError, match="holds the state of the job"):
            attempt(msgspec.structs.replace(rig.job, name=f"{rig.job.name}-2"), shared)
    rig.assert_equals_backtest(batches)


def test_an_offset_lost_to_retention_stops_the_service_until_the_gap_is_accepted(rig_for, client):
    rig = rig_for(PLAIN, client=client)
    rig.produce(served(rig))
    with rig.admin() as admin:
        admin.delete_records({TopicPartition(rig.topics.events, 0): 350})
    with pytest.raises(InputError, match=r"is 200, but it now holds 350 to 400.*--keep-model"):
        rig.serve()
    assert kafka.reset(rig.job, rig.settings, keep_model=True) == ["0"]
    rig.serve()
    assert rig.tasks()[0].status().examples == len(rig.predictions()) == 250


def test_retention_of_a_transaction_marker_alone_loses_nothing(rig_for, client):
    rig = rig_for(PLAIN, client=client)
    rig.produce()
    events = Partition(rig.topics.events, 0)
    with closing(open_writer(rig.settings, f"{rig.job.name}-upstream", 0)) as upstream:
        upstream.begin()
        upstream.send(events, [json.dumps(clicks(1).to_pylist()[0]).encode()])
        upstream.commit({events: 0})
    wait_for(lambda: rig.cluster.ends([events]) == {events: 2})
    rig.serve()
    with rig.admin() as admin:
        admin.delete_records({TopicPartition(*events): 2})
    rig.serve()
    assert len(rig.predictions()) == 1


def test_a_deleted_state_topic_stops_the_service_and_a_reset_relearns(rig_for):
    rig = rig_for(PLAIN)
    served(rig)
    learnt = weights(*rig.tasks())
    with rig.admin() as admin:
        admin.delete_topics([rig.topics.state])
    wait_for(lambda: not rig.cluster.describe([rig.topics.state]))
    with pytest.raises(InputError, match="holds no state"):
        rig.serve()
    kafka.reset(rig.job, rig.settings)
    rig.serve()
    assert weights(*rig.tasks()) == learnt


def test_topics_that_cannot_work_are_named(rig_for):
    rig = rig_for(PLAIN)
    with pytest.raises(InputError, match="does not exist; create it"):
        rig.serve()
    with pytest.raises(InputError, match="does not exist; create it"):
        kafka.check(rig.job, rig.settings)
    rig.produce([Batch(clicks(30).to_batches()[0])])
    checked = kafka.check(rig.job, rig.settings, rows=20)
    assert sum(len(batch.rows) for batch in checked.sample) == 20
    assert not rig.cluster.describe([rig.topics.state])
    rig.cluster.create(rig.topics.state, 1)
    with pytest.raises(InputError, match=r"cleanup\.policy"):
        rig.serve()
