"""Envelopes, Avro, Protobuf, and the parts of a message beside its value."""

import datetime as dt
import json
import random
import sys
import uuid
from decimal import Decimal

import confluent_kafka
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from confluent_kafka.serialization import MessageField
from msgspec.structs import replace

from ocostream import InputError
from ocostream.stream import Columns, Job, Labels, Task
from ocostream_connectors.kafka import KafkaSettings, RegistrySettings
from ocostream_connectors.kafka.clients.interface import BrokerError, Partition
from ocostream_connectors.kafka.formats import format_of
from ocostream_connectors.kafka.formats.arrow import serialize
from tests.kafka import orders
from tests.kafka.orders import as_json, record, serializer
from tests.kafka.registry import LocalRegistry
from tests.kafka.rig import LATE, PLAIN, backtest, by_id, clicks, messages, wait_for
from tests.kafka.test_formats import reasons_of, rows_of
from tests.schema import sources

ORDERS = Job(columns=orders.COLUMNS)
ANY = Job(columns=Columns("y"))


@pytest.fixture
def registry():
    with LocalRegistry() as started:
        yield started


@pytest.fixture
def avro(registry):
    return {"format": "avro", "registry": RegistrySettings(registry.url)}


@pytest.fixture
def protobuf(tmp_path):
    path = tmp_path / "shop.pb"
    path.write_bytes(orders.DESCRIPTORS.SerializeToString())
    return {"format": "protobuf", "descriptors": str(path), "message": "shop.Order"}


def format_for(job, **settings):
    return format_of(job, KafkaSettings("unused:1", "events", **settings), "events")


def decode(format, values, **fields):
    return list(format.decode(sources.polled(values, **fields)))


def test_orders_get_the_same_predictions_in_every_format(
    rig_for, registry, avro, protobuf, tmp_path
):
    rows = orders.orders(120)
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "orders.parquet")
    (tmp_path / "orders.jsonl").write_bytes(b"\n".join(map(as_json, rows)))
    expected = sources.from_file(ORDERS, tmp_path / "orders.parquet")
    assert sources.from_file(ORDERS, tmp_path / "orders.jsonl") == expected
    assert len(set(expected)) > 100

    prefixed = serializer("json", registry)
    nested = [as_json(row) if row["id"] % 2 else prefixed(json.loads(as_json(row))) for row in rows]
    changes = list(map(orders.change, rows))
    changes[50:50] = [orders.change(None, before=rows[0]), None]
    enveloped = Job(columns=replace(orders.COLUMNS, root="payload.after"))
    for job, settings, values in [
        (ORDERS, {}, [as_json(orders.flat(row)) for row in rows]),
        (ORDERS, {}, nested),
        (enveloped, {}, changes),
        (ORDERS, avro, orders.as_avro(registry, rows)),
        (ORDERS, protobuf, orders.as_protobuf(rows[:60]) + orders.as_protobuf(rows[60:], registry)),
    ]:
        rig = rig_for(job, **settings)
        rig.cluster.create(rig.topics.events, 1)
        rig.send(values, keys=[b"k"] * len(values))
        rig.serve()
        assert [(p["id"], p["probability"]) for p in rig.predictions()] == [*enumerate(expected)]
        if job is enveloped:
            assert (rig.tasks()[0].status().deletes, rig.rejects()) == (2, [])


@pytest.mark.parametrize("kind", ["avro", "protobuf"])
def test_the_quick_path_for_a_known_shape_changes_nothing(kind, registry, request):
    rows, settings = orders.orders(60), request.getfixturevalue(kind)
    values = orders.as_avro(registry, rows) if kind == "avro" else orders.as_protobuf(rows)
    whole, cut = (sources.decoded(format_for(ORDERS, **settings), values, c) for c in ([], [9, 30]))
    assert sources.fates(Task(ORDERS), cut) == sources.fates(Task(ORDERS), whole)


def test_an_avro_schema_may_evolve_between_any_two_messages(registry, avro):
    old = serializer("avro", registry, record("E", n="int", gone="string"))
    new = serializer("avro", registry, record("E", n="double", more=record("M", a="long")))
    values = [old({"n": 1, "gone": "x"}), new({"n": 1.5, "more": {"a": 2}})]
    format, expected = format_for(ANY, **avro), [{"n": 1, "gone": "x"}, {"n": 1.5, "more.a": 2}]
    assert [row for v in values * 2 for row in rows_of(decode(format, [v]))] == expected * 2
    assert sum("/schemas/ids" in path for path in registry.requests) == 2


def test_avro_logical_types_mean_what_they_do_in_arrow(registry, avro):
    moment = dt.datetime(2024, 3, 1, 9, 30, tzinfo=dt.UTC)
    cells = {
        "date": ("int", moment.date()),
        "time-millis": ("int", moment.time()),
        "timestamp-micros": ("long", moment),
        "local-timestamp-millis": ("long", moment.replace(tzinfo=None)),
        "decimal": ("bytes", Decimal("12.10")),
        "uuid": ("string", str(uuid.UUID(int=7))),
    }
    types = {
        f"f{j}": {"type": kind, "logicalType": logical, "precision": 6, "scale": 2}
        for j, (logical, (kind, _)) in enumerate(cells.items())
    }
    event = {f"f{j}": value for j, (_, value) in enumerate(cells.values())}
    write = serializer("avro", registry, record("E", **types))
    [row] = rows_of(decode(format_for(ANY, **avro), [write(event)]))
    schema, seconds = Task(ANY).estimator().schema, moment.timestamp()
    read = schema.read_event(row, learn=False)
    assert [*read.values()] == [seconds - 34_200, 34_200, seconds, seconds, 12.1, event["f5"]]


def test_an_avro_schema_may_refer_to_others(registry, avro):
    registry.register("shop/user", {"schema": json.dumps(record("User", age="int"))})
    references = [{"name": "User", "subject": "shop/user", "version": 1}]
    schema = json.dumps(record("E", buyer="User", seller="User"))
    number = registry.register("e", {"schema": schema, "references": references})["id"]
    pieces = decode(format_for(ANY, **avro), [number.to_bytes(5) + bytes([2, 4])])
    assert rows_of(pieces) == [{"buyer.age": 1, "seller.age": 2}]


def test_a_message_that_cannot_be_decoded_is_rejected_with_its_cause(registry, avro, protobuf):
    [good], [bare] = orders.as_avro(registry, rows := orders.orders(1)), orders.as_protobuf(rows)
    other = serializer("protobuf", registry, user := orders.message_class("shop.User"))(user(age=1))
    chain = record("Link", next=["null", "Link"])
    link = registry.register("link", {"schema": json.dumps(chain)})["id"].to_bytes(5)
    nulls = json.dumps(record("Nulls", items={"type": "array", "items": "null"}))
    endless = (
        registry.register("nulls", {"schema": nulls})["id"].to_bytes(5) + b"\xfe" * 7 + b"\1\0"
    )
    for settings, sound, value, cause in [
        (avro, good, b'{"id": 1}', "lacks the prefix"),
        (avro, good, good[:-3], "does not fit schema 1"),
        (avro, good, good + b"\0", "past the end"),
        (avro, good, (99).to_bytes(5) + b"\0", "no /schemas/ids/99"),
        (avro, good, other, "PROTOBUF, not Avro"),
        (avro, good, link + b"\2" * 900_000 + b"\0", "deeper than the limit"),
        (avro, good, endless, "take no bytes"),
        (protobuf, bare, bare[:-3], "no shop.Order"),
        (protobuf, bare, other, "another message than shop.Order"),
    ]:
        format = format_for(ORDERS, **settings)
        for _ in ("while the shape is new", "and once it is known"):
            [piece] = decode(format, [sound, value, sound])
            assert piece.offsets.tolist() == [0, 2]
            assert cause in piece.unreadable[0].reject.detail
    assert registry.requests.count("/schemas/ids/99") == 1


@pytest.mark.parametrize("kind", ["avro", "protobuf"])
def test_corrupt_messages_give_rows_or_rejects(kind, registry, request):
    chance, rows, task = random.Random(0), orders.orders(600), Task(ORDERS)
    values = orders.as_avro(registry, rows) if kind == "avro" else orders.as_protobuf(rows)
    for k, value in enumerate(values):
        place = chance.randrange(5, len(value))
        values[k] = value[:place] + chance.randbytes(1) + value[place + 1 :]
    pieces = decode(format_for(ORDERS, **request.getfixturevalue(kind)), values)
    fates = sources.fates(task, [piece.rows for piece in pieces])
    assert len(fates) + len(reasons_of(pieces)) == 600 > len(fates) > 0


@pytest.mark.parametrize("outage", [500, 404, 429, "hang up"])
def test_a_registry_that_is_down_rejects_nothing(outage, registry, avro):
    values, format = orders.as_avro(registry, orders.orders(2)), format_for(ORDERS, **avro)
    registry.outage = outage
    with pytest.raises(BrokerError, match="registry"):
        decode(format, values)
    registry.outage = None
    assert len(rows_of(decode(format, values))) == 2


def test_a_worker_waits_for_the_registry_and_keeps_its_password(rig_for, registry, caplog):
    values, password = orders.as_avro(registry, orders.orders(30)), "hunter-2-secret"
    registry.credentials, registry.outage = f"me:{password}", 503
    rig = rig_for(ORDERS, format="avro", registry=RegistrySettings(registry.url, "me", password))
    rig.cluster.create(rig.topics.events, 1)
    rig.send(values)
    with rig.serving():
        wait_for(lambda: registry.requests.count("/schemas/ids/1") > 1)
        registry.outage = None
        wait_for(lambda: rig.committed() == 30)
    assert ([p["id"] for p in rig.predictions()], rig.rejects()) == (list(range(30)), [])
    stored = b"".join(message.value() or b"" for message in rig.read(rig.topics.state))
    logged = repr([vars(entry) for entry in caplog.records])
    assert "answered 503" in logged
    assert password not in f"{stored} {logged} {rig.settings}"


def test_wrong_credentials_are_named_and_not_shown(registry):
    registry.credentials = "me:right"
    format = format_for(ANY, format="avro", registry=RegistrySettings(registry.url, "me", "wrong"))
    with pytest.raises(InputError, match=r"answered 401 .* check `username`") as refusal:
        decode(format, [b"\0\0\0\0\1\0"])
    assert "wrong" not in str(refusal.value)


def test_settings_that_cannot_work_name_their_fault(protobuf, avro, tmp_path, monkeypatch):
    (tmp_path / "shop.proto").write_text('syntax = "proto3";')
    monkeypatch.setitem(sys.modules, "fastavro", None)
    monkeypatch.delitem(sys.modules, "ocostream_connectors.kafka.formats.avro", raising=False)
    for settings, message in [
        ({"format": "avro"}, r"\[kafka.registry\]"),
        (avro, r"ocostream\[avro\]"),
        ({"format": "protobuf"}, "`descriptors` and `message`"),
        (protobuf | {"message": "Order"}, "did you mean 'shop.Order'"),
        (protobuf | {"descriptors": str(tmp_path / "shop.proto")}, "--descriptor_set_out"),
    ]:
        with pytest.raises(InputError, match=message):
            format_for(ANY, **settings)
    with pytest.raises(InputError, match="not in `url`"):
        RegistrySettings("https://me:secret@registry")


def test_labels_may_have_a_protobuf_message_of_their_own(protobuf):
    name = "shop.Order.Outcome"
    settings = KafkaSettings("unused:1", "events", "labels", label_message=name, **protobuf)
    label = orders.message_class(name)(returned=True).SerializeToString()
    assert rows_of(decode(format_of(ANY, settings, "labels"), [label])) == [{"returned": True}]


def test_keys_are_read_as_their_serializers_write_them(registry, avro):
    job = Job(columns=Columns("y", id="@key", features=("x", "@key.shop")))
    value = serializer("avro", registry, record("E", x="int"))({"x": 1})
    keys = [
        b"order-1",
        b'{"shop": "north"}',
        (7).to_bytes(8),
        serializer("avro", registry, "string", MessageField.KEY)("order-2"),
        serializer("avro", registry, record("K", shop="string"), MessageField.KEY)(
            {"shop": "east"}
        ),
        None,
    ]
    rows = rows_of(decode(format_for(job, **avro), [value] * len(keys), keys=keys))
    assert [(row.get("@key"), row.get("@key.shop")) for row in rows] == [
        ("order-1", None),
        ('{"shop": "north"}', "north"),
        ("0000000000000007", None),
        ("order-2", None),
        ('{"shop":"east"}', "east"),
        (None, None),
    ]


def test_an_events_own_field_comes_before_the_messages():
    job = Job(columns=Columns("y", time="@timestamp"))
    rows = rows_of(decode(format_for(job), [b'{"@timestamp": "2024-03-01"}', b'{"x": 1}']))
    assert [row["@timestamp"][:10] for row in rows] == ["2024-03-01", "1970-01-01"]


def test_every_row_of_an_arrow_message_has_its_headers():
    job = Job(columns=Columns("y", features=("x", "@headers.app-*")))
    values = [serialize(pa.record_batch({"x": column})) for column in ([1, 2], [3])]
    headers = [[("app-os", b"ios"), ("other", b"1")], None]
    rows = rows_of(decode(format_for(job, format="arrow"), values, headers=headers))
    assert rows == [
        {"x": 1, "@headers.app-os": "ios"},
        {"x": 2, "@headers.app-os": "ios"},
        {"x": 3},
    ]


def test_the_key_headers_and_timestamp_are_columns(rig_for, client):
    columns = Columns(
        "y", id="@key", time="@timestamp", calendar=("@timestamp",), keep=("@headers.traceparent",)
    )
    rig = rig_for(Job(columns=columns, labels=Labels()), client=client)
    rig.cluster.create(rig.topics.events, 1)
    producer = confluent_kafka.Producer({"bootstrap.servers": rig.address})
    now = dt.datetime.now(dt.UTC)
    for k, value in enumerate([b'{"x": 1}', b'{"y": true}']):
        fields = {"headers": {"traceparent": f"00-{k}"}, "timestamp": int(now.timestamp()) * 1000}
        producer.produce(rig.topics.events, value, b"order-1", **fields)
    producer.flush()
    rig.serve()
    [prediction], [task] = rig.predictions(), rig.tasks()
    assert (prediction["id"], prediction["@headers.traceparent"]) == ("order-1", "00-0")
    assert {"x", f"@timestamp.hour={now.hour}"} < task.estimator().weights.keys()


@pytest.mark.parametrize("plain", [PLAIN, LATE], ids=["labelled", "late labels"])
def test_partitions_spread_a_job_without_a_key_over_workers(rig_for, plain):
    job = replace(plain, columns=replace(plain.columns, key="@partition"))
    rig, table = rig_for(job, partitions=2, two_topics=bool(job.labels)), clicks(400)
    sent = rig.produce(messages(job, table))
    with rig.serving(), rig.serving():
        wait_for(lambda: rig.cluster.members(rig.job.name) == 2)
        wait_for(lambda: rig.committed() == sum(sent))
    served = by_id(rig.predictions())
    assert [task.keys() for task in rig.tasks()] == [["0"], ["1"]]
    assert sum(task.status().examples for task in rig.tasks()) == 400
    for partition in (Partition(rig.topics.events, number) for number in (0, 1)):
        here = [p for p in served if p["key"] == partition.number]
        assert len(here) == rig.cluster.ends([partition])[partition] > 150
        _, alone = backtest(plain, messages(plain, table.take([p["id"] for p in here])))
        assert [p["probability"] for p in here] == [p["probability"] for p in alone]
