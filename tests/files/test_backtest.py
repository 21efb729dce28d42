import csv
import json
import os

import pyarrow.parquet as pq
import pytest

from ocostream.errors import InputError
from ocostream.stream import Columns, Job, Labels, Task
from ocostream_connectors.files import FileSettings, Reader, backtest, check_outputs
from tests.files.samples import save, trips

PLAIN = Job(columns=Columns("y", id="id"))
LATE = Job(columns=Columns("y", id="id", time="left"), labels=Labels(time="arrived"))


def run(path, job=PLAIN, **outputs):
    with Reader.for_job(FileSettings(str(path)), job) as reader:
        return backtest(reader, Task(job), **outputs)


@pytest.mark.parametrize("job", [PLAIN, LATE], ids=["plain", "late labels"])
def test_every_format_gives_the_same_predictions(tmp_path, small_blocks, job):
    results = []
    for suffix in (".parquet", ".csv", ".jsonl", ".arrow", ".arrows"):
        output = tmp_path / f"from{suffix}.parquet"
        assert run(save(trips(), tmp_path / f"trips{suffix}"), job, predictions=output).total == 0
        results.append(pq.read_table(output).to_pydict())
    assert results[0]["id"] == trips()["id"].to_pylist()
    assert len(set(results[0]["probability"])) > 500
    assert all(result == results[0] for result in results)


def test_every_output_format_holds_the_same_rows(tmp_path, small_blocks):
    path = save(trips(), tmp_path / "trips.csv")
    for name in ("out.parquet", "out.tsv", "out.jsonl"):
        run(path, predictions=tmp_path / name)
    rows = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == rows
    written = csv.DictReader((tmp_path / "out.tsv").read_text().splitlines(), delimiter="\t")
    assert [(row["id"], float(row["probability"])) for row in written] == [
        (row["id"], row["probability"]) for row in rows
    ]


def test_ids_come_back_as_typed_and_formulas_stay_text(file, tmp_path):
    ids = ["007", "-5", "=1+1", "+A1", "-A1", "@SUM(A1)", 'a,"b"']
    path = file("id,y\n" + "".join('"{}",1\n'.format(i.replace('"', '""')) for i in ids))
    run(path, predictions=tmp_path / "out.csv")
    run(path, predictions=tmp_path / "out.parquet")
    written = [row["id"] for row in csv.DictReader((tmp_path / "out.csv").read_text().splitlines())]
    assert written == ["007", "-5", "'=1+1", "'+A1", "'-A1", "'@SUM(A1)", 'a,"b"']
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == ids


def test_labels_as_typed_are_understood_and_a_third_is_rejected_by_name(file, tmp_path):
    def rows(*labels):
        return "id,y\n" + "".join(f"{k},{label}\n" for k, label in enumerate(labels))

    run(file(rows(1, 0, 1, 1, 0, 0)), predictions=tmp_path / "clean.csv")
    typed = file(rows("yes", " No ", "TRUE", 1, "−1", "false", "maybe"))
    [example] = run(typed, predictions=tmp_path / "typed.csv").examples
    assert example.startswith("line 8, column 'y': 'maybe' is not")
    assert (tmp_path / "typed.csv").read_text() == (tmp_path / "clean.csv").read_text()


def test_rejects_are_written_in_line_order(file, tmp_path):
    path = file("id,a,y\n1,1,1\n2,1,maybe\n\n3,abc,0\n4\n5,1,1\n6,1,0\n")
    rejections = run(path, rejects=tmp_path / "rejects.jsonl")
    written = map(json.loads, (tmp_path / "rejects.jsonl").read_text().splitlines())
    assert [(r["line"], r["column"], r["reason"]) for r in written] == [
        (3, "y", "bad_label"),
        (5, "a", "wrong_type"),
        (6, None, "malformed"),
    ]
    assert (rejections.total, rejections.rows) == (3, 6)


def test_a_run_that_rejects_most_rows_fails_and_keeps_the_last_predictions(file, tmp_path):
    path, output = file("id,y\n1,1\n2\n3,spam\n4,ham\n"), file("earlier", "out.csv")
    with pytest.raises(InputError, match=r"3 of 4 rows .* 2 of them like line 4, column 'y'"):
        run(path, predictions=output, rejects=tmp_path / "rejects.csv")
    assert output.read_text() == "earlier"
    assert sorted(p.name for p in tmp_path.iterdir()) == ["data.csv", "out.csv", "rejects.csv"]


def test_unreadable_label_times_fail_the_run(file):
    path = file("id,left,arrived,y\n" + "".join(f"{k},{k},soon,1\n" for k in range(4)))
    with pytest.raises(InputError, match=r"4 of 4 rows .* column 'arrived'"):
        run(path, LATE)


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_no_output_overwrites_an_input(file, tmp_path, link):
    path = output = file("id,y\n1,1\n")
    if link:
        link(path, output := tmp_path / "other.csv")
    with pytest.raises(InputError, match="also an input"):
        run(path, predictions=output)
    assert path.read_text() == "id,y\n1,1\n"


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["in/out.parquet"], "inside the input"),
        (["out.csv", "./out.csv"], "two outputs"),
        (["absent/out.csv"], "no folder absent"),
        (["."], "is a folder"),
    ],
)
def test_outputs_are_checked_before_the_run(tmp_path, monkeypatch, outputs, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    with pytest.raises(InputError, match=message):
        check_outputs(["in", None], outputs)
