"""A live worker stores its state again when the state topic is lost under it."""

import logging

import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource

from ocostream.stream import Listener
from ocostream_connectors.kafka.clients.interface import Partition
from tests.kafka.rig import KEYED_LATE, PLAIN, clicks, messages, wait_for


def delete(rig):
    rig.delete(rig.topics.state)


def make_again(rig):
    delete(rig)
    rig.cluster.create(rig.topics.state, 1, {"cleanup.policy": "compact"})


def delete_records(rig):
    def set_policy(policy):
        admin.alter_configs([ConfigResource("topic", rig.topics.state, {"cleanup.policy": policy})])
        wait_for(lambda: rig.cluster.cleanup_policy(rig.topics.state) == policy)

    with rig.admin() as admin:
        set_policy("compact,delete")
        ends = rig.cluster.ends([Partition(rig.topics.state, 0)])
        admin.delete_records({TopicPartition(*partition): end for partition, end in ends.items()})
        set_policy("compact")


def send_tombstone(rig):
    rig.send([None], rig.topics.state, keys=[b"prototype#0"])


def rewritten(caplog):
    return [r for r in caplog.records if (r.msg, r.levelno) == ("state_rewritten", logging.WARNING)]


@pytest.mark.parametrize(
    ("lose", "then"),
    [
        (make_again, "idles"),
        (make_again, "stops"),
        (delete, "stops"),
        (delete_records, "idles"),
        (send_tombstone, "idles"),
    ],
)
def test_the_next_start_can_use_the_state(rig_for, caplog, lose, then):
    rig = rig_for(KEYED_LATE, partitions=2, timeout=3.0)  # for which a write to a lost topic hangs
    batches = messages(KEYED_LATE, clicks(600), rows=300)
    rig.produce(batches[:1])
    with rig.serving():
        wait_for(lambda: rig.committed() == len(batches[0].rows))
        rig.settle()
        lose(rig)
        if then == "idles":
            wait_for(lambda: rewritten(caplog), 30)
    assert rewritten(caplog)
    rig.produce(batches[1:])
    rig.serve()
    rig.assert_equals_backtest(batches)


@pytest.mark.parametrize("lose", [delete, make_again])
def test_a_loss_in_the_middle_of_a_transaction_repeats_and_skips_nothing(
    rig_for, client, caplog, lose
):
    class Saboteur(Listener):
        has_struck = False

        def on_batch(self, task, batch, outcome, seconds):
            if task.status().consumed > 200 and not self.has_struck:
                self.has_struck = True
                lose(rig)

    rig = rig_for(PLAIN, client=client, commit_interval=0.0, timeout=4.0)
    batches = messages(PLAIN, clicks(600), rows=200)
    rig.produce(batches[:1])
    with rig.serving(Saboteur()):
        wait_for(lambda: rig.committed() == 200)
        rig.produce(batches[1:2])
        wait_for(lambda: rig.committed() == 400 and rewritten(caplog), 60)
    rig.produce(batches[2:])
    rig.serve()
    rig.assert_equals_backtest(batches)
