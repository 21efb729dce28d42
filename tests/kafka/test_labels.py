"""Late labels through a real broker: each finds its event, and none is assumed in vain."""

import numpy as np
import pyarrow as pa
import pytest
from google.protobuf import descriptor_pb2, message_factory, text_format
from kafka import TopicPartition
from msgspec.structs import replace

from ocostream.stream import Batch, Columns, Job, Labels
from ocostream_connectors import kafka
from tests.cli.commands import succeeds
from tests.kafka import chaos
from tests.kafka.orders import as_json, change
from tests.kafka.rig import LATE, backtest, clicks, messages, weights

SALES = Job(
    columns=Columns("y", id="id", time="sent"),
    labels=Labels(time="known", wait="100s", on_timeout=False),
)
PROTO = """
name: "sale.proto" syntax: "proto3"
message_type { name: "Sale"
  field { name: "id" number: 1 type: TYPE_INT64 }
  field { name: "sent" number: 2 type: TYPE_INT64 }
  field { name: "known" number: 3 type: TYPE_INT64 }
  field { name: "price" number: 4 type: TYPE_DOUBLE }
  field { name: "y" number: 5 type: TYPE_BOOL } }
"""


def sales(count, rate=0.2, longest_delay=50):
    """Events a second apart, of which only the positives are ever reported."""
    random, sent = np.random.default_rng(0), 1_600_000_000 + np.arange(count)
    is_negative = random.random(count) >= rate
    known = sent + random.integers(1, longest_delay, size=count)
    return pa.table(
        {
            "id": np.arange(count),
            "sent": sent,
            "known": pa.array(known, mask=is_negative),
            "price": random.normal(size=count),
            "y": pa.array(~is_negative, mask=is_negative),
        }
    )


def positives(table):
    return table.drop_null().sort_by("known")


def served_rate(predictions):
    return np.mean([prediction["probability"] for prediction in predictions])


@pytest.mark.parametrize(
    "labels",
    [SALES.labels, Labels(time="known", wait="100s")],
    ids=["negatives assumed", "nothing assumed"],
)
def test_an_events_target_is_no_label_where_labels_have_a_topic(rig_for, tmp_path, labels):
    files, path = descriptor_pb2.FileDescriptorSet(), tmp_path / "sale.pb"
    text_format.Parse(PROTO, files.file.add())
    path.write_bytes(files.SerializeToString())
    sale = message_factory.GetMessages(files.file)["Sale"]
    job, table = replace(SALES, labels=labels), sales(2000)
    rig = rig_for(job, two_topics=True, format="protobuf", descriptors=str(path), message="Sale")
    rig.variant(format="json", descriptors=None, message=None).produce()
    for topic, rows in (
        (rig.topics.events, table.select(["id", "sent", "price"])),
        (rig.topics.labels, positives(table).select(["id", "known", "y"])),
    ):
        rig.send([sale(**row).SerializeToString() for row in rows.to_pylist()], topic)
    rig.serve()
    counts = rig.tasks()[0].status().join.counts
    assert (counts["matched"], counts["duplicate_label"]) == (len(positives(table)), 0)
    assert weights(*rig.tasks()) == weights(backtest(job, messages(job, table))[0])


def test_produce_sends_an_events_own_target_to_the_labels_topic(rig_for):
    rig = rig_for(replace(LATE, labels=Labels(wait="1h")), two_topics=True)
    rig.produce([Batch(clicks(200).drop_columns("known").to_batches()[0])])
    rig.serve()
    status = rig.tasks()[0].status()
    assert status.examples == status.join.counts["matched"] == len(rig.predictions()) == 200


def test_a_database_update_of_the_whole_row_is_its_label(rig_for):
    columns = Columns("y", id="id", root="payload.after")
    rig, table = (
        rig_for(Job(columns=columns, labels=Labels(wait=100, on_timeout=False))),
        sales(3000),
    )
    rows, values = table.select(["id", "price", "y"]).to_pylist(), []
    for number, row in enumerate(rows):
        values.append(change(row | {"y": None}))
        if number >= 20 and (sold := rows[number - 20])["y"]:
            values.append(change(sold, before=sold | {"y": None}))
    rig.produce()
    rig.send(values)
    rig.serve()
    counts, served = rig.tasks()[0].status().join.counts, rig.predictions()
    assert (counts["matched"], counts["duplicate_id"]) == (len(values) - len(rows), 0)
    assert [prediction["id"] for prediction in served] == list(range(len(rows)))
    assert served_rate(served[1000:]) == pytest.approx(len(positives(table)) / len(rows), rel=0.1)


def test_twenty_times_max_pending_in_a_wait_is_learnt_calibrated_across_a_kill(rig_for):
    room, wait = 1000, 20_000
    job = replace(SALES, labels=replace(SALES.labels, wait=wait, max_pending=room))
    rig, table = rig_for(job, format="arrow", session_timeout=1.5), sales(10 * wait, 0.2, wait)
    batches = messages(job, table, rows=wait // 2)
    [killed_at] = chaos.kill_repeatedly(rig, batches, kills=1, seed=7)
    assert 0 < killed_at < rig.committed()
    rig.assert_equals_backtest(batches)
    assert served_rate(rig.predictions()[2 * wait :]) == pytest.approx(0.2, rel=0.1)
    [task] = rig.tasks()
    assert task.status().examples > 5 * room
    assert task.status().pending <= room
    # Nothing else that the join remembers grows with the stream, or with the wait.
    assert sum(len(part["id"]) for part in task.parts().values() if "id" in part) <= 3 * room


def lose_to_retention(rig):
    with rig.admin() as admin:
        admin.delete_records({TopicPartition(rig.topics.labels, 0): -1})
    return rig, []


def skip_to_the_end(rig):
    return rig, ["--to", "latest"]


def leave_the_topic(rig):
    moved = rig.variant(labels=f"{rig.topics.labels}-moved")
    moved.produce()
    return moved, []


def stop_after_1000_events(rig, table):
    rig.produce(messages(rig.job, table, rows=1000)[:1])
    rig.serve()


@pytest.mark.parametrize(
    ("gap", "two_topics"),
    [(lose_to_retention, True), (skip_to_the_end, False), (leave_the_topic, True)],
)
def test_a_reset_over_unread_labels_leaves_waiting_events_unlearnt(rig_for, gap, two_topics):
    rig, table = rig_for(SALES, two_topics=two_topics), sales(1050)
    stop_after_1000_events(rig, table)
    before = rig.tasks()[0].status()
    unread = [row for row in positives(table[:1000]).to_pylist() if row["known"] > 1_600_000_999]
    assert unread and before.pending > 50
    labels = [as_json({name: row[name] for name in ("id", "known", "y")}) for row in unread]
    rig.send(labels, rig.topics.labels)
    rig, options = gap(rig)
    assert "not learnt" in succeeds("reset", rig.config(), "--keep-model", *options).err
    rig.send([as_json({"id": -i, "sent": 1_600_001_000 + i, "price": 1}) for i in range(1, 100)])
    rig.serve()
    after = rig.tasks()[0].status()
    assert (after.examples, after.pending) == (before.examples, 99)


def test_a_reset_that_skips_only_events_keeps_those_that_wait(rig_for):
    rig = rig_for(SALES, two_topics=True)
    stop_after_1000_events(rig, sales(1050))
    waiting = rig.tasks()[0].status().pending
    rig.send([as_json({"id": -1, "sent": 1_600_001_000, "price": 1})])
    kafka.reset(rig.job, rig.settings, keep_model=True, to="latest")
    assert rig.tasks()[0].status().pending == waiting > 50


def test_a_warm_start_learns_the_labels_that_its_backtest_still_waited_for(rig_for):
    rig, path = rig_for(LATE, two_topics=True), "backtest.ckpt"
    first, *rest = messages(LATE, clicks(1000), rows=500)
    earlier, _ = backtest(rig.job, [first])
    assert earlier.status().pending > 100
    earlier.save(rig.folder / path)
    rig.produce(rest)
    succeeds("serve", rig.config(), "--warm-start", rig.folder / path, "--until-idle")
    rig.settle()
    status = rig.tasks()[0].status()
    assert (status.held_examples, status.pending) == (1000, 0)
    assert status.join.counts["matched"] == 500 + earlier.status().pending
