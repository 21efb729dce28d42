"""`missing` applies to the target, but spares its classes."""

import pyarrow as pa
import pytest

from ocostream.stream import Columns, Job, Labels, Model, Task, run_arrow
from ocostream_connectors.files import FileSettings, Reader, backtest, guess_kind
from tests.files.samples import save
from tests.schema import sources

MISSING = [-1, -999, "no", "unknown"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "kafka"])
@pytest.mark.parametrize(
    ("kind", "named", "labels", "others"),
    [
        ("logistic", {}, [1, -1], [-999]),
        ("hinge", {"positive": 1}, [1.0, -1.0], [-999.0]),
        ("logistic", {}, ["Yes", "NO", "-1"], ["unknown"]),
        ("logistic", {"positive": -1}, [1, -1], []),
        ("logistic", {"positive": "known", "negative": "Unknown"}, ["known", "unknown"], ["no"]),
        ("logistic", {"positive": 1, "negative": 0}, [1, 0], [-1]),
        ("multiclass", {}, [1, 0, -1, -999], []),
        ("multiclass", {}, ["yes", "no", "maybe"], ["unknown"]),
        ("regression", {}, [1, 0, 2], [-1, -999]),
    ],
)
def test_which_values_stay_labels(kind, named, labels, others, suffix, tmp_path):
    job = Job(columns=Columns("y", missing=MISSING, **named), model=Model(kind))
    target, task = (labels + others) * 5, Task(job)
    table = pa.table({"x": [2.5] * len(target), "gone": [-1] * len(target), "y": target})
    if suffix == "kafka":
        sources.kafka_json(job, table.to_pylist(), task=task)
    else:
        with Reader.for_job(
            FileSettings(str(save(table, tmp_path / f"a.{suffix}"))), job
        ) as reader:
            backtest(reader, task)
    status = task.status()
    assert (status.examples, status.predictions) == (5 * len(labels), len(target))
    assert "gone" not in getattr(task.estimator(), "weights", ())


def test_late_labels_of_minus_one_are_learnt():
    columns = Columns("y", id="id", time="at", missing=[-1])
    rows = {"id": range(20), "at": range(20), "known": range(3, 23), "x": [1] * 20}
    job = Job(columns=columns, labels=Labels(time="known"))
    assert run_arrow(pa.table(rows | {"y": [1, -1] * 10}), job).status().examples == 20


def test_the_kind_is_guessed_from_the_labels_that_stay(tmp_path):
    path = save(pa.table({"x": range(30), "y": [-1, -999, -1] * 10}), tmp_path / "a.csv")
    with Reader(FileSettings(str(path)), Columns("y", missing=MISSING)) as reader:
        assert guess_kind(reader) == "logistic"
