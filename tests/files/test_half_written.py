"""A service leaves what is half written for its next run."""

import os
import sys

import pyarrow as pa
import pytest

from ocostream.errors import InputError
from ocostream_connectors.files import FileSettings
from tests.files.samples import read, save, trips
from tests.files.test_service import LATE, published, results, run, settings_in

CSV = "id,y,note,amount\n" + "".join(f"{k},{k % 2},a,{k}.5\n" for k in range(20))
JSON = "".join(f'{{"id": {k}, "y": {k % 2}, "amount": {k}.5}}\n' for k in range(20))
LEFT = "is left for the next run"


@pytest.mark.parametrize(
    ("name", "whole", "last"),
    [
        ("a.csv", CSV, "500,1,a,125.00\n"),
        ("a.csv", CSV, '500,1,"é, ""b""\nc\n",1\n'),
        ("a.jsonl", JSON, '{"id":5,"y":1}\n'),
    ],
    ids=["csv", "quoted", "json"],
)
def test_a_row_that_is_cut_at_any_byte_is_read_once_it_is_whole(
    tmp_path, name, whole, last, caplog
):
    data, content = tmp_path / name, (whole + last).encode()
    settings, line = settings_in(tmp_path, data), whole.count("\n") + 1
    for size in range(len(whole) + 1, len(content)):
        data.write_bytes(content[:size])
        caplog.clear()
        run(settings)
        assert results(settings)[2] == (20, 20, {})
        assert f"line {line} " in caplog.text
        assert LEFT in caplog.text
    data.write_bytes(content)
    caplog.clear()
    run(settings)
    assert LEFT not in caplog.text
    run(at_once := settings_in(tmp_path / "at-once", data))
    assert results(settings) == results(at_once)
    assert results(settings)[2] == (21, 21, {})


def test_a_backtest_reads_a_last_line_with_no_line_end(file):
    assert read(file(CSV + "500,1,a,125")).column("amount")[-1] == 125


def test_a_stray_quote_above_whole_rows_holds_none_of_them_back(file, tmp_path):
    run(settings := settings_in(tmp_path, file(CSV.replace("\n3,1,a", '\n3,1,"a'))))
    assert results(settings)[2] == (19, 19, {"malformed": 1})


def test_the_end_of_standard_input(file, tmp_path, monkeypatch, caplog):
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        pipe.write(CSV + "500,1,a,1")
    with os.fdopen(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        run(FileSettings("-", predictions=str(tmp_path / "scores")))
    assert len(published(tmp_path / "scores")) == 20
    assert LEFT in caplog.text


def test_the_last_file_of_a_folder(tmp_path, caplog):
    (folder := tmp_path / "data").mkdir()
    table = pa.table({"id": range(20), "x": range(20), "y": [0, 1] * 10})
    whole = save(table, folder / "part-1.parquet").read_bytes()
    settings = settings_in(tmp_path, folder)
    for begun in (b"", whole[:-30], b"PAR1 begun again"):
        (folder / "part-2.parquet").write_bytes(begun)
        run(settings)
        assert results(settings)[2] == (20, 20, {})
    assert "part-2.parquet may be half written" in caplog.text
    (folder / "part-2.parquet").write_bytes(whole)
    run(settings)
    assert results(settings)[2] == (40, 40, {})


def test_with_late_labels_nothing_is_served_until_the_input_is_whole(tmp_path):
    whole = (data := save(trips(30), tmp_path / "trips.csv")).read_bytes()
    data.write_bytes(whole[:-3])
    with pytest.raises(InputError, match="line 31 may be half written"):
        run(settings := settings_in(tmp_path, data), LATE)
    data.write_bytes(whole)
    run(settings, LATE)
    assert results(settings, LATE)[2] == (30, 30, {})
