"""What lists mean, and what each setting under [columns] does."""

import datetime as dt
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ocostream import InputError, dumps
from ocostream.features.keys import Category
from ocostream.schema.event.derived import MAX_LIST_ITEMS
from ocostream.schema.messages.decoder import Decoder
from ocostream.schema.schema import Schema
from ocostream.schema.words import MAX_TEXT_BYTES
from ocostream.stream import Columns, Job, Labels, Model, Task, run_arrow
from ocostream_connectors.files import FileSettings, Reader, backtest
from tests.schema import sources


def job_with(**settings):
    return Job(columns=Columns("y", **settings))


def features(event, **settings):
    """Return an event's features by their names, which the batch path must give too."""
    job, found = job_with(**settings), {}
    for name, value in Schema(job.selector).read_event(event, learn=True).items():
        if isinstance(name, Category):
            found["=".join(name)] = value
        elif value is not None:
            found |= {f"{name}={value}": 1} if isinstance(value, str) else {name: value}
    assert sources.weights_after(job, [{**event, "y": True}]).keys() == found.keys()
    return found


def test_lists_are_bags_and_vectors():
    event = {"tags": ["a", "b", "a"], "point": [0.5, 2], "items": [{"sku": "x"}, {"sku": "y"}]}
    expected = {"tags=a": 1, "tags=b": 1, "point.0": 0.5, "point.1": 2}
    assert features(event) == expected | {"items.sku=x": 1, "items.sku=y": 1}
    assert features({"seen": [17, 4]}, categorical=["seen"]) == {"seen=17": 1, "seen=4": 1}


def test_patterns_choose_and_leave_out_features():
    event = {"user": {"age": 3, "id": 9}, "username": "x", "amount": 2, "a.b": 1, "axb": 1}
    chosen = features(event, features=["user.*", "amount", "a.b"], ignore=["*.id"])
    assert chosen == {"user.age": 3, "amount": 2, "a.b": 1}
    assert features(event, features=["user"]) == {"user.age": 3, "user.id": 9}


def test_a_jobs_own_spellings():
    assert features({"count": "12"}) == {"count=12": 1}
    assert features({"count": "12"}, numeric=["count"]) == {"count": 12}
    event = {"a": -200.0, "b": "UNKNOWN ", "c": "-200", "d": 1}
    assert features(event, missing=[-200, "unknown"]) == {"d": 1}
    assert features({"day": "02/01/1970"}, date_format="%d/%m/%Y") == {"day": 86_400}
    assert "day.month=Feb" in features({"day": 20240201}, date_format="%Y%m%d", calendar=["day"])


def test_text_is_its_different_words():
    found = features({"note": "Free, FREE prize: £5"}, text=["note"])
    assert found == dict.fromkeys(["note=free", "note=prize", "note=£", "note=5"], 0.5)


@pytest.mark.parametrize(
    ("time", "parts"),
    [
        ("2024-03-31T00:30:00Z", ("1", "Sun", "Mar")),
        ("2024-03-31T01:30:00Z", ("3", "Sun", "Mar")),  # summer time has begun
        ("2024-03-31T22:30:00Z", ("0", "Mon", "Apr")),
        (1_711_924_200_000, ("0", "Mon", "Apr")),
        ("2024-03-31 22:30", ("22", "Sun", "Mar")),  # with no zone, it is local already
    ],
)
def test_calendar_parts_are_local(time, parts):
    found = features({"t": time}, time="t", calendar=["t"], timezone="Europe/Oslo")
    assert found == dict.fromkeys(map("t.{}={}".format, ("hour", "weekday", "month"), parts), 1)


def test_crosses_join_categories_and_multiply_numbers():
    event = {"city": "Oslo", "tags": ["a", "b"], "price": 2.5, "count": 2, "t": "2024-03-01T09:00"}
    crosses = [["city", "tags"], ["price", "count"], ["city", "price"], ["t.hour", "city"]]
    found = features(event, ignore=["*"], calendar=["t"], crosses=[*crosses, ["city", "absent"]])
    assert found == {
        "city*tags=Oslo*a": 1,
        "city*tags=Oslo*b": 1,
        "price*count": 5,
        "city*price=Oslo": 2.5,
        "t.hour*city=9*Oslo": 1,
    }


def test_a_cross_learns_what_no_sum_can():
    a, b = np.random.default_rng(0).integers(4, size=(2, 1500))
    table = pa.table({"a": a.astype(str), "b": b.astype(str), "y": (a + b) % 2 == 0})
    plain, crossed = job_with(), job_with(crosses=[["a", "b"]])
    for job, worst, best in ((plain, 0.8, 0.0), (crossed, 1.0, 0.99)):
        said = np.asarray(run_arrow(table, job).estimator().predict_many(table))
        assert best <= (said == table["y"].to_numpy()).mean() <= worst


def test_ever_new_words_and_combinations_do_not_grow_a_model_past_its_cap():
    columns = Columns("y", text=("note",), crosses=(("note", "city"),))
    task, sizes = Task(Job(columns=columns, model=Model(max_features=64))), []
    for start in (0, 2000):
        notes = [f"word{k} other{k}" for k in range(start, start + 2000)]
        run_arrow(pa.table({"note": notes, "city": ["Oslo"] * 2000, "y": [0, 1] * 1000}), task)
        sizes.append(len(dumps(task.estimator())))
    assert sizes[1] < 1.05 * sizes[0]


def numbered(count):
    return [f"w{k}" for k in range(count)]


@pytest.mark.parametrize(
    ("event", "column"),
    [
        ({"list": [0.5] * (MAX_LIST_ITEMS + 1)}, "list"),
        ({"note": "x" * (MAX_TEXT_BYTES + 1)}, "note"),
        ({"a": numbered(20), "b": numbered(13)}, "a*b"),
    ],
)
def test_what_is_past_a_limit_costs_its_own_row(event, column):
    job = job_with(text=["note"], crosses=[["a", "b"]])
    good = {"a": numbered(300), "b": "x", "y": True}
    events = [good, {**event, "y": True}, good]
    first, reject, last = sources.kafka_json(job, events)
    assert reject[:2] == (column, "too_large")
    assert [first, last] == sources.kafka_json(job, [good, good])
    assert sources.one_by_one(Task(job).estimator(), events) == [first, reject, last]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"timezone": "Oslo"}, "Europe/Oslo"),
        ({"date_format": "dd/mm/yyyy"}, "written with codes"),
        ({"crosses": ["a", "b"]}, "from 2 to 4"),
        ({"crosses": [["a", "y"]]}, "from the target"),
        ({"text": ["a"], "numeric": ["a"]}, "both `numeric` and `text`"),
        ({"keep": ["prediction"]}, "a field of that name"),
        ({"keep": ["reasons"]}, "`keep` cannot name 'reasons'"),
        ({"root": "payload."}, "payload.after"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        job_with(**settings)


def test_a_target_needs_a_name():
    with pytest.raises(InputError, match="`target` is empty"):
        Columns("")


def test_experts_take_no_derived_features():
    with pytest.raises(InputError, match="`text`"):
        Job(columns=Columns("y", text=("a",)), model=Model(kind="experts"))


def run_file(job, path, output):
    task = Task(job)
    with Reader.for_job(FileSettings(str(path)), job) as reader:
        assert backtest(reader, task, predictions=output).total == 0
    return task


def write_lines(path, events):
    path.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return path


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_deletes_are_counted_and_are_no_fault(suffix, tmp_path):
    rows = [{"after": None if k % 3 < 2 else {"x": k, "y": True}, "op": "c"} for k in range(9)]
    path = write_lines(tmp_path / f"changes{suffix}", rows)
    if suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    job = job_with(root="after")
    for task in (run_file(job, path, None), run_arrow(pa.Table.from_pylist(rows), job)):
        status = task.status()
        assert (status.examples, status.rejected, status.deletes) == (3, {}, 6)
        assert list(task.estimator().weights) == ["x"]


@pytest.mark.parametrize("seed", range(5))
def test_messages_with_no_event_fare_the_same_whether_or_not_the_shape_is_known(seed):
    chance, selector = random.Random(seed), job_with(root="after").selector
    odd = [None, b"", b"{", b"[1]", b"null", b'{"after": null}', b'{"after": 1}', b'{"op": "t"}']
    odd += [b'{"after": {"x": "new"}}', b'{"after": {}}'][: seed % 3]
    usual = (json.dumps({"after": {"x": k, "y": True}}).encode() for k in range(200))
    messages = [chance.choice(odd) if chance.random() < 0.3 else message for message in usual]
    knowing = Decoder(selector)
    list(knowing.decode([b'{"after": {"x": 1, "y": true}}']))
    [known], [new] = knowing.decode(messages), Decoder(selector).decode(messages)
    assert (known.rows, known.rejects) == (new.rows, new.rejects)
    assert sorted([*known.sources, *(reject.row for reject in known.rejects)]) == [*range(200)]


def test_fields_that_come_and_go_do_not_cut_a_batch_short():
    events = [{"y": True, "ab"[k // 600]: k} for k in range(1200)]
    [decoded] = Decoder(job_with().selector).decode(sources.as_json(events))
    assert decoded.rows.to_pylist() == [{"a": None, "b": None} | event for event in events]


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet", ".csv"])
def test_kept_values_are_copied_and_not_learnt(suffix, tmp_path):
    events = [{"x": 1.5, "sum, net": total, "y": True} for total in (12, 12.5, None)]
    job, output = job_with(keep=["sum, net", "@headers.trace"]), tmp_path / f"out{suffix}"
    task = run_file(job, write_lines(tmp_path / "in.jsonl", events), output)
    assert list(task.estimator().weights) == ["x"]
    with Reader(FileSettings(str(output)), Columns("prediction")) as reader:
        assert reader.sample["sum, net"].to_pylist() == [12, 12.5, None]


def test_csv_is_read_by_the_same_settings(tmp_path):
    events = [
        {"day": f"{1 + k}/02/2024", "n": "unknown" if k % 4 else k, "code": f"00{k}", "y": k % 2}
        for k in range(20)
    ]
    path = tmp_path / "events.csv"
    lines = [events[0], *(map(str, event.values()) for event in events)]
    path.write_text("".join(f"{','.join(line)}\n" for line in lines))
    job = job_with(missing=["unknown"], numeric=["code"], date_format="%d/%m/%Y", calendar=["day"])
    assert sources.from_file(job, path) == sources.kafka_json(job, events)
    assert {"n", "code", "day", "day.weekday=Thu"} < sources.weights_after(job, events).keys()


def test_late_labels_are_replayed_through_nested_rows():
    start = dt.datetime(2024, 3, 1)
    rows = [
        {"id": k, "tags": ["a"], "y": k % 2, "at": {"sent": f"{start + dt.timedelta(k):%d.%m.%Y}"}}
        for k in range(20)
    ]
    for k, row in enumerate(rows):
        row["at"]["known"] = f"{start + dt.timedelta(k + 2):%d.%m.%Y}"
    columns = Columns("y", id="id", time="at.sent", date_format="%d.%m.%Y", key="@partition")
    job = Job(columns=columns, labels=Labels(time="at.known", wait="3d"))
    task = run_arrow(pa.Table.from_pylist(rows), job)
    assert (task.status().examples, task.status().join.mean_delay) == (20, 2 * 86_400)
    assert (task.keys(), list(task.estimator(0).weights)) == (["0"], ["tags=a"])
