"""From a topic that is already there to a config that serves it."""

import json
import tomllib

import pyarrow as pa
import pytest

from ocostream.stream import Columns, Job
from ocostream_connectors.cli import terminal
from ocostream_connectors.kafka.formats.arrow import serialize
from tests.cli.commands import refusal, succeeds
from tests.kafka import orders
from tests.kafka.registry import LocalRegistry
from tests.kafka.rig import clicks

ROWS = orders.orders(60)
ORDER_COLUMNS = {"target": "order.returned", "id": "id", "time": "placed", "calendar": ["placed"]}


@pytest.fixture
def rig(rig_for):
    made = rig_for(Job(columns=Columns("y")), two_topics=True)
    made.cluster.create(made.topics.events, 1)
    return made


def asking(rig, target):
    return "init", "--brokers", rig.address, "--topic", rig.topics.events, "--target", target


def draft(rig, *arguments):
    path = rig.folder / "draft.toml"
    path.write_text(succeeds(*arguments).out)
    return path, tomllib.loads(path.read_text())


@pytest.mark.parametrize("kind", ["debezium", "arrow", "protobuf"])
def test_a_draft_reads_the_topic_in_its_own_format(rig, kind, monkeypatch):
    monkeypatch.setattr(terminal.out, "width", 200)
    options, expected = [], ORDER_COLUMNS
    if kind == "debezium":
        rig.send([orders.change(None, ROWS[0]), None, *map(orders.change, ROWS)], keys=[b"k"] * 62)
        expected = expected | {"root": "payload.after"}
    elif kind == "arrow":
        rig.send([serialize(pa.RecordBatch.from_pylist(ROWS))])
    else:
        rig.send(orders.as_protobuf(ROWS))
        assert "--descriptors" in refusal(*asking(rig, "order.returned"))
        (rig.folder / "shop.pb").write_bytes(orders.DESCRIPTORS.SerializeToString())
        options = ["--descriptors", rig.folder / "shop.pb", "--message", "shop.Order"]
    path, config = draft(rig, *asking(rig, "order.returned"), *options)
    assert config["columns"] == expected
    checked = succeeds("check", path).out
    assert "60 rows tried, 0 rejected" in checked
    assert "the time: 2024-03-29 00:00:00 UTC" in checked
    if kind == "debezium":
        path.write_text(path.read_text().replace("root =", "# root ="))
        assert '`root = "payload.after"`' in refusal("check", path)


def test_a_draft_for_avro_holds_no_password(rig, monkeypatch):
    with LocalRegistry() as registry:
        rig.send(orders.as_avro(registry, ROWS))
        assert "--registry" in refusal(*asking(rig, "order.returned"))
        registry.credentials, given = "me:hunter-2", rig.folder / "given.toml"
        given.write_text('[kafka.registry]\nusername = "${WHO}"\npassword = "hunter-2"')
        monkeypatch.setenv("WHO", "me")
        options = "--config", given, "--registry", registry.url
        path, config = draft(rig, *asking(rig, "order.returned"), *options)
        assert (config["columns"], config["kafka"]["format"]) == (ORDER_COLUMNS, "avro")
        credentials = {"username": "${WHO}", "password": "${REGISTRY_PASSWORD}"}
        assert config["kafka"]["registry"] == {"url": registry.url, **credentials}
        monkeypatch.setenv("REGISTRY_PASSWORD", "hunter-2")
        succeeds("check", path)
        registry.outage = 503
        assert "answered 503" in refusal("check", path)
        assert "answered 503" in refusal(*asking(rig, "order.returned"), *options)


@pytest.mark.parametrize("shared", [True, False], ids=["one topic", "two topics"])
def test_late_labels_are_joined_by_what_they_share_with_events(rig, shared):
    rows, keys = clicks(60).to_pylist(), [f"click-{k}".encode() for k in range(60)]
    events = [{name: row[name] for name in ("sent", "a", "page")} for row in rows]
    labels = [{"y": row["y"], "known_at": row["known"], "by": "pixel"} for row in rows]
    rig.send([json.dumps(event).encode() for event in events], keys=keys)
    options = [] if shared else ["--labels", rig.topics.labels]
    assert "--labels" in refusal(*asking(rig, "y"))
    if not shared:
        rig.cluster.create(rig.topics.labels, 1)
        assert "no messages yet" in refusal(*asking(rig, "y"), *options)
    topic = rig.topics.events if shared else rig.topics.labels
    rig.send([json.dumps(label).encode() for label in labels], topic, keys=keys)
    path, config = draft(rig, *asking(rig, "y"), *options)
    roles = {"id": "@key", "time": "sent", "calendar": ["sent"], "ignore": ["by"]}
    assert config["columns"] == {"target": "y", "entities": ["page"], **roles}
    assert config["labels"] == {"time": "known_at", "wait": "24h"}
    path.write_text(path.read_text().replace("trees = true", ""))  # which would cost a compile
    succeeds("serve", path, "--until-idle", "--listen", "127.0.0.1:0")
    rig.settle()
    assert succeeds("inspect", path, "--json").json()["examples"] == 60
