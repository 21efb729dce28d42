"""Partitions are merged by time, however their messages arrive."""

import json
import time

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from ocostream_connectors.kafka import KafkaSettings
from ocostream_connectors.kafka.clients.cluster import Topic
from ocostream_connectors.kafka.clients.interface import Messages, Partition
from ocostream_connectors.kafka.formats.arrow import serialize
from ocostream_connectors.kafka.state.layout import Position
from ocostream_connectors.kafka.topology import Topology
from ocostream_connectors.kafka.worker.inbox import Inbox
from ocostream_connectors.kafka.worker.merge import Merge
from tests.kafka.rig import LATE

EVENTS, LABELS = Partition("events", 0), Partition("labels", 0)


class Shard:
    def __init__(self, format="json", wait=60, positions=None):
        kafka = KafkaSettings("unused:1", "events", "labels", format=format)
        found = {"events": Topic(1, "e"), "labels": Topic(1, "l")}
        topology = Topology(LATE, kafka, kafka.topics("job"), found)
        positions = positions or {EVENTS: Position(0), LABELS: Position(0)}
        self.inboxes = {p: Inbox(topology, p, start, 0) for p, start in positions.items()}
        self.merge = Merge("0", list(self.inboxes.values()), wait)
        for inbox in self.inboxes.values():
            inbox.ends.append(0)

    def add(self, partition, values):
        start, count = self.inboxes[partition].fetched, len(values)
        offsets, stamps = range(start, start + count), [int(1000 * time.time())] * count
        polled = Messages(partition, offsets, stamps, [None] * count, values, start + count)
        self.inboxes[partition].add(polled)

    def events(self, *times, id=1):
        self.add(EVENTS, [json.dumps({"id": id, "sent": t}).encode() for t in times])

    def labels(self, *times):
        self.add(LABELS, [json.dumps({"id": 1, "known": t, "y": 1}).encode() for t in times])

    def order(self, draining=False):
        """Return the times handed over, with labels' negated."""
        return [
            t for batch in iter(lambda: self.merge.next_batch(draining), None) for t in times(batch)
        ]


def times(batch):
    rows = zip(batch.rows.to_pylist(), batch.is_label, strict=True)
    return [-row["known"] if is_label else row["sent"] for row, is_label in rows]


def test_a_replay_waits_for_its_labels_but_not_for_ever():
    shard, impatient = Shard(), Shard(wait=0)
    shard.events(1, 3, 5)
    assert shard.order() == []
    shard.labels(2, 3)
    assert shard.order() == [1, -2, -3]
    assert shard.order(draining=True) == [3, 5]
    impatient.events(1, 3, 5)
    assert impatient.order() == [1, 3, 5]


def test_live_events_wait_only_for_labels_that_are_known_to_be_there():
    shard, now = Shard(), int(time.time())
    shard.events(now)
    assert shard.order() == [now]
    shard.inboxes[LABELS].ends.append(1)
    shard.events(now)
    assert shard.order(draining=True) == []


def test_one_wrong_time_holds_up_nothing():
    shard = Shard()
    shard.events(1, 9e9, 5, 7)
    shard.labels(2, 6, 8)
    assert shard.order() == [1, -2, 9e9, 5, -6, 7]


def test_partitions_whose_types_differ_keep_their_order():
    shard = Shard()
    shard.events(1, 3, 4, id="text")
    shard.labels(2, 5)
    assert shard.order(draining=True) == [1, -2, 3, 4, -5]


MESSAGES = st.lists(st.integers(1, 30), min_size=2, max_size=12).map(sorted)


@settings(max_examples=50)
@given(MESSAGES, MESSAGES, st.integers(1, 5))
def test_a_restart_after_any_batch_resumes_inside_an_arrow_message(sent, known, size):
    def cut(name, values):
        parts = (values[i : i + size] for i in range(0, len(values), size))
        return [serialize(pa.record_batch({name: part})) for part in parts]

    topics, positions, order = {EVENTS: cut("sent", sent), LABELS: cut("known", known)}, None, []
    while True:
        shard = Shard("arrow", positions=positions)
        for partition, values in topics.items():
            shard.add(partition, values[shard.inboxes[partition].fetched :])
        if (batch := shard.merge.next_batch(draining=True)) is None:
            break
        order, positions = order + times(batch), batch.origin.positions
    assert order == sorted([*sent, *(-t for t in known)], key=lambda t: (abs(t), t))
