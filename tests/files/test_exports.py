"""Files as other programs really write them: each gives the right rows, or the cause."""

import datetime as dt
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ocostream.errors import InputError
from ocostream.stream import Columns
from ocostream_connectors.files import column_notes, guess_roles
from tests.files.samples import read, save
from tests.files.test_guesses import ask


def lines(*rows, mark=","):
    return "".join(f"{mark.join(map(str, row))}\n" for row in rows)


@pytest.mark.parametrize(("mark", "gap"), [("\t", 100), ("\t", 1), (",", 100), (";", 5)])
def test_stray_quotes_swallow_no_rows(file, small_blocks, mark, gap):
    names = [{150: '"big', 150 + gap: '12"'}.get(k, f"item number {k}") for k in range(300)]
    rows = [(k, name, k % 2) for k, name in enumerate(names)]
    path = file(lines(("n", "name", "y"), *rows, mark=mark))
    found = read(path)
    assert (found.column("name"), found.lines) == (names, list(range(2, 302)))
    assert "the quote on line 152 is read as text" in found.notes[0]
    assert read(path, quoting="none") == found._replace(notes=[])
    assert len(read(path, quoting="doubled").rows) == 300 - gap


def test_prose_over_several_lines_is_still_one_cell(file):
    assert read(file('text,y\n"Dear all,\nhello, and\nbye",1\n')).lines == [2]


@pytest.mark.parametrize(
    ("row", "advice", "mend", "cell"),
    [
        (r'1,"a \"b\", c\\"', '`quoting = "backslash"`', {"quoting": "backslash"}, 'a "b", c\\'),
        (r'1,"a \"b\" c"', '`quoting = "backslash"`', {"quoting": "backslash"}, 'a "b" c'),
        ('1,"open', '`quoting = "none"`', {"quoting": "none"}, '"open'),
        ("1", "`short_rows = true` under [file] (--short-rows)", {"short_rows": True}, None),
    ],
)
def test_a_rejected_row_names_the_setting_that_reads_it(file, row, advice, mend, cell):
    path = file(f"y,note\n0,C:\\x\n{row}\n0,last\n")
    [reject] = read(path).rejects
    assert advice in reject.detail
    assert read(path, **mend).column("note") == ["C:\\x", cell, "last"]


def write_part(path, *labels):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"y": labels}), path)


def write_log(table, *commits):
    (table / "_delta_log").mkdir(exist_ok=True)
    for version, actions in enumerate(commits):
        text = "".join(f"{json.dumps(action)}\n" for action in actions)
        (table / "_delta_log" / f"{version:020}.json").write_text(text)


def test_a_delta_table_gives_the_rows_of_its_last_version(tmp_path):
    for number in range(4):  # the last was never committed
        write_part(tmp_path / "city=New%20York" / f"part-{number}.parquet", number)
    part = [{"path": f"city=New%2520York/part-{number}.parquet"} for number in range(3)]
    first = [{"metaData": {"configuration": {}}}, {"add": part[0]}, {"add": part[1]}]
    write_log(tmp_path, first, [{"add": part[2]}, {"remove": part[0]}, {"commitInfo": {}}])
    assert read(tmp_path).column("y") == read(tmp_path / "city=New%20York").column("y") == [1, 2]

    write_log(
        tmp_path, first, [{"remove": part[0]}, {"add": part[0] | {"deletionVector": {"a": 1}}}]
    )
    with pytest.raises(InputError, match="Delta table with deletion vectors"):
        read(tmp_path)
    min((tmp_path / "_delta_log").iterdir()).unlink()
    with pytest.raises(InputError, match="no longer starts at its first version"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("marker", "name"),
    [(".hoodie/hoodie.properties", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_other_tables_with_versions_are_refused(tmp_path, marker, name):
    write_part(tmp_path / "data" / "part.parquet", 1)
    (tmp_path / marker).parent.mkdir()
    (tmp_path / marker).touch()
    with pytest.raises(InputError, match=f"{name} table"):
        read(tmp_path)


def test_a_folders_parquet_files_may_have_any_name(tmp_path):
    for number, name in enumerate(["a.parquet", "b.c000", "c.parq", "d"]):
        write_part(tmp_path / "day=1" / name, number)
    (tmp_path / "day=1_$folder$").touch()
    (tmp_path / "more.csv").write_text("y\n9\n")
    found = read(tmp_path)
    assert found.column("y") == [0, 1, 2, 3]
    assert found.notes == ["files that are no Parquet are left out: more.csv"]


def test_sparks_times_reach_the_year_9999(tmp_path):
    table, path = pa.table({"until": [dt.datetime(9999, 12, 31)], "y": [1]}), tmp_path / "a.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(path).rows == table.to_pylist()


@pytest.mark.parametrize("categorical", [(), ("city",)])
def test_text_that_is_stored_as_binary_gives_categories(tmp_path, categorical):
    path = save(
        pa.table({"city": [b"Oslo", "Tromsø".encode()], "y": [1, 0]}), tmp_path / "a.parquet"
    )
    assert read(path, Columns("y", categorical=categorical)).column("city") == ["Oslo", "Tromsø"]


def test_the_string_views_of_polars_are_read(tmp_path):
    frame = pl.DataFrame({"city": ["Oslo", None, "a name of over twelve bytes"], "y": [1, 0, 1]})
    frame.write_ipc(path := tmp_path / "a.arrow", compat_level=pl.CompatLevel.newest())
    assert pa.ipc.open_file(path).schema.types[0] == pa.string_view()
    assert read(path).rows == frame.to_dicts()


@pytest.mark.parametrize("seed", range(5))
def test_codes_of_which_most_are_digits_are_categories(file, seed):
    rng = np.random.default_rng(seed)
    tickets = [f"{'PC ' * (rng.random() < 0.25)}{rng.integers(1000, 10**6)}" for _ in range(891)]
    found = read(file(lines(("ticket", "y"), *((ticket, 1) for ticket in tickets))))
    assert found.column("ticket") == tickets


def test_numbers_in_quotes_are_numbers_or_name_the_setting(tmp_path):
    table = pa.table({"price": ["12.5", "8.0"] * 5, "count": ["12", "8"] * 5, "y": [1] * 10})
    path = save(table, tmp_path / "a.jsonl")
    assert read(path, Columns("y", numeric=("count",))).rows[0] == {
        "price": 12.5,
        "count": 12,
        "y": 1,
    }
    [note] = ask(column_notes, path)
    assert "'count' is stored as text" in note
    assert "`numeric`" in note


@pytest.mark.parametrize(
    "spelling",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%Y", "%b %d, %Y", "%m/%d/%Y %I:%M %p", "%Y.%m.%d"],
)
def test_local_dates_get_their_format(file, spelling):
    days = [dt.datetime(2024, 1, 1) + dt.timedelta(k) for k in range(40)]
    path = file(lines(("day", "y"), *((f"{day:{spelling}}", 1) for day in days), mark=";"))
    [note], columns = ask(column_notes, path), ask(guess_roles, path).columns
    assert note.endswith(f'set `date_format` under [columns] to "{spelling}"')
    assert (columns.date_format, columns.time) == (spelling, "day")
    seconds = [day.replace(tzinfo=dt.UTC).timestamp() for day in days]
    assert read(path, Columns("y", date_format=spelling)).column("day") == seconds


@pytest.mark.parametrize(
    ("day", "remark"), [("31/01/2024", '"%d/%m/%Y"'), (45322, "1970"), (20240131, "1970")]
)
def test_a_calendar_that_would_be_misread_is_mentioned(file, day, remark):
    [note] = ask(column_notes, file(f"day,y\n{day},1\n"), calendar=("day",))
    assert remark in note


def test_dates_that_read_two_ways_are_not_guessed(file):
    guess = ask(
        guess_roles, file(lines(("day", "y"), *((f"{k}/02/2024", 1) for k in range(1, 13))))
    )
    assert guess.columns == Columns("y", ignore=("day",))
    assert guess.why["day"].endswith('"%d/%m/%Y" or "%m/%d/%Y"')


@pytest.mark.parametrize(
    ("column", "value", "high"),
    [("y", -200, 4), ("y", 999, 9), ("x", -200, 900), ("x", "none yet", 4)],
)
def test_a_placeholder_among_numbers_is_mentioned_and_proposed(file, column, value, high):
    cells = np.random.default_rng(0).uniform(0, high, (300, 2)).round(1).astype(object)
    cells[5::6, "xy".index(column)] = value
    path = file(lines("xy", *cells))
    [note] = ask(column_notes, path)
    assert f"column {column!r}" in note
    assert f"`missing = [{json.dumps(value)}]`" in note
    assert ask(guess_roles, path).columns == Columns("y", missing=(value,))
    assert not ask(column_notes, path, missing=(value,))


def test_ordinary_numbers_are_no_placeholders(file):
    rng = np.random.default_rng(0)
    zero_or_large = (rng.random(300) < 0.5) * rng.integers(1000, 1010, 300)
    columns = zero_or_large, rng.integers(-1, 30, 300), rng.lognormal(0, 3, 300), rng.random(300)
    assert not ask(column_notes, file(lines("abcy", *zip(*columns, strict=True))))


def test_a_placeholder_that_is_a_value_elsewhere_is_not_proposed(file):
    path = file(lines(("age", "price", "y"), *((k % 9 or 999, 970 + k, k % 2) for k in range(60))))
    assert ask(guess_roles, path).columns.missing == ()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"schema": {"type": "struct"}, "payload": {"y": 1}}\n', 'Connect.*`root = "payload"`'),
        ('{"payload": {"op": "c", "after": {"y": 1}}}\n', "Debezium.*--root payload.after"),
        ('{"order": {"y": 1}}\n', "did you mean 'order.y'"),
        ("@RELATION iris\n@ATTRIBUTE y {a,b}\n@DATA\na\n", "an ARFF file"),
        ("% Iris, by Fisher\n@relation iris\n@attribute y numeric\n", "an ARFF file"),
        ("+1 1:0.5 7:1e-3\n-1 2:1\n", "libsvm"),
        ("1 |user age:3 oslo\n", "Vowpal Wabbit"),
        (b"Obj\x01\x04\x14avro.codec", "Avro container"),
        ("age,default,deposit\n33,n,y\n", "no column 'y' among 'age', 'default', 'deposit'"),
        (",job,deposit\n0,cook,y\n", "no column 'y' among 'job', 'deposit'"),
        ("Exported,2024-03-01\nage,y\n33,1\n", "the header is on line 2"),
    ],
)
def test_a_file_without_the_target_says_what_it_is(file, content, cause):
    with pytest.raises(InputError, match=cause):
        read(file(content, "data"))


WITHOUT_PANDAS = """
import sys
import pyarrow as pa
from ocostream_connectors.files.write.writers import writing
ids = pa.array([1_709_285_400_000_000_001], pa.timestamp("ns"))
with writing(sys.argv[1]) as writer:
    writer.write(pa.record_batch({"id": ids}))
"""


def test_an_id_in_nanoseconds_is_written_whole_without_pandas(tmp_path):
    (tmp_path / "pandas.py").write_text("raise ImportError")
    subprocess.run([sys.executable, "-c", WITHOUT_PANDAS, "out.jsonl"], check=True, cwd=tmp_path)
    assert json.loads((tmp_path / "out.jsonl").read_text()) == {
        "id": "2024-03-01 09:30:00.000000001"
    }
