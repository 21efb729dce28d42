"""A state topic that a release wrote opens whole, and the service carries on from it."""

import json

import numpy as np
import pytest

from ocostream.stream import Task
from ocostream_connectors.kafka.clients.cluster import Cluster
from tests.checkpoint.golden import readings
from tests.kafka.golden.journal import fill, golden_of, reading, reading_of, sent
from tests.kafka.rig import KEYED_LATE, by_id


def opened(version, rig):
    fill(rig, golden := golden_of(version))
    name = golden["name"]
    tasks = rig.variant(name=name, events=f"{name}-events", state=rig.topics.state).tasks()
    found, stored_again = reading(golden, tasks), [Task.restore(None, t.parts()) for t in tasks]
    readings.assert_same(reading(golden, stored_again), found)
    return found, json.loads(reading_of(version).read_text())


def test_a_snapshot_opens_whole_and_gives_the_same_next_answer(rig_for):
    readings.assert_same(*opened(1, rig_for(KEYED_LATE, partitions=2)))


def test_a_journals_tail_is_all_learnt_by_todays_rules(rig_for):
    found, recorded = opened(2, rig_for(KEYED_LATE, partitions=2))
    counted = ("/counts/", "/examples", "/names")
    readings.assert_same(found, {k: v for k, v in recorded.items() if any(c in k for c in counted)})
    gaps = [abs(found[k] - v) for k, v in recorded.items() if k.startswith("/answers/")]
    assert np.mean(gaps) < 0.05


@pytest.mark.parametrize("version", [1, 2])
def test_the_service_carries_on_about_as_well_as_in_the_release(version, rig_for, monkeypatch):
    golden, describe = golden_of(version), Cluster.describe
    rig = rig_for(KEYED_LATE, name=golden["name"], partitions=2)

    def with_the_old_id(cluster, names):
        """A broker gives each new topic a new id, and the stored bytes must stay as they are."""
        found, events = describe(cluster, names), rig.topics.events
        if events in found:
            found[events] = found[events]._replace(id=golden["events_id"])
        return found

    monkeypatch.setattr(Cluster, "describe", with_the_old_id)
    fill(rig, golden)
    assert sum(task.status().pending for task in rig.tasks()) == golden["pending"] > 100
    rig.serve()
    served, released = by_id(rig.predictions()), golden["predictions"]
    assert [(p["id"], p["key"]) for p in served] == [(p["id"], p["key"]) for p in released]
    assert sum(task.status().examples for task in rig.tasks()) == golden["examples"]
    labels = {label["id"]: label["y"] for label in sent(golden)[1]}

    def loss(predictions):
        return np.mean([(p["probability"] - labels[p["id"]]) ** 2 for p in predictions])

    assert loss(served) <= 1.1 * loss(released)
