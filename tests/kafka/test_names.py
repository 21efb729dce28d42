"""Field names on Kafka: an ignored field is stored nowhere, and long names are rejects."""

import json

import pyarrow as pa
import pytest

from ocostream.stream import Columns, Job
from ocostream_connectors.kafka import RegistrySettings
from ocostream_connectors.kafka.formats.arrow import serialize
from ocostream_connectors.kafka.state import journal
from tests.cli.commands import succeeds
from tests.kafka.orders import record, serializer
from tests.kafka.registry import LocalRegistry
from tests.kafka.test_formats import reasons_of
from tests.kafka.test_schemas import ANY, decode, format_for

EVENTS = [{"card_number": f"4111-{k}", "amount": k + 0.5, "y": k % 2 == 0} for k in range(20)]


@pytest.mark.parametrize("format", ["json", "arrow", "avro"])
def test_a_field_that_is_ignored_in_another_case_is_never_stored(rig_for, format, monkeypatch):
    journalled, encode = [], journal.encode

    def watched(batches):
        journalled.extend(batches := list(batches))
        return encode(batches)

    monkeypatch.setattr(journal, "encode", watched)
    with LocalRegistry() as registry:
        settings = {"registry": RegistrySettings(registry.url)} if format == "avro" else {}
        rig = rig_for(Job(columns=Columns("Y", ignore=["Card_number"])), format=format, **settings)
        schema = record("E", card_number="string", amount="double", y="boolean")
        write = {
            "json": lambda event: json.dumps(event).encode(),
            "arrow": lambda event: serialize(pa.RecordBatch.from_pylist([event])),
            "avro": serializer("avro", registry, schema),
        }[format]
        rig.cluster.create(rig.topics.events, 1)
        for half in (EVENTS[:10], EVENTS[10:]):
            rig.send(list(map(write, half)))
            rig.serve()
    [task] = rig.tasks()
    assert (task.status().examples, list(task.estimator().weights)) == (20, ["amount"])
    assert {name for batch in journalled for name in batch.rows.schema.names} == {"amount", "Y"}


def test_check_notes_an_ignored_name_that_is_misspelt(rig_for):
    rig = rig_for(Job(columns=Columns("y", ignore=["card_numbr"])))
    rig.cluster.create(rig.topics.events, 1)
    rig.send([json.dumps(event).encode() for event in EVENTS])
    assert "did you mean 'card_number'?" in succeeds("check", rig.config()).err


def test_a_tiny_avro_message_whose_schema_has_a_long_name_is_rejected():
    name, inner = "n" * 20_000, {f"f{k}": "null" for k in range(900)}
    with LocalRegistry() as registry:
        write = serializer("avro", registry, record("E", y="int", **{name: record("I", **inner)}))
        format = format_for(ANY, format="avro", registry=RegistrySettings(registry.url))
        pieces = decode(format, [write({"y": 1, name: dict.fromkeys(inner)})])
    assert reasons_of(pieces) == {0: "too_large"}
