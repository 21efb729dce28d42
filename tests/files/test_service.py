import csv
import errno
import itertools
import os
import signal
import threading
import traceback
from pathlib import Path

import msgspec
import pyarrow.parquet as pq
import pytest

from ocostream.errors import InputError
from ocostream.stream import Columns, Job, Labels, Listener
from ocostream_connectors.files import FileSettings, read_task, serve
from ocostream_connectors.files.service.outbox import Outbox
from tests.files.samples import save, trips

pytestmark = pytest.mark.usefixtures("small_blocks")

PLAIN = Job(columns=Columns("y", id="id"))
LATE = Job(columns=Columns("y", id="id", time="left"), labels=Labels(time="arrived"))


@pytest.fixture
def data(tmp_path):
    path = save(trips(130), tmp_path / "trips.csv")
    lines = path.read_text().splitlines(keepends=True)
    for place in (10, 60, 125):
        lines.insert(place, "broken\n")
    path.write_text("".join(lines))
    return path


def settings_in(folder, data, predictions="scores.csv"):
    outputs = {"predictions": predictions, "rejects": "rejects.jsonl", "state": "state"}
    return FileSettings(str(data), **{key: str(folder / name) for key, name in outputs.items()})


def run(settings, job=PLAIN, **options):
    serve(job, settings, **{"until_idle": True, "commit_every": 0, **options})


def published(path):
    path = Path(path)
    if path.is_dir():
        return pq.read_table(path).to_pylist()
    return path.read_text().splitlines() if path.exists() else []


def results(settings, job=PLAIN):
    status = read_task(job, settings).status()
    counts = (status.examples, status.predictions, status.rejected)
    return published(settings.predictions), published(settings.rejects), counts


@pytest.mark.parametrize("name", ["scores.csv", "scores"])
def test_a_failed_write_names_its_path(tmp_path, data, name, monkeypatch):
    def too_large(descriptor):
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))

    monkeypatch.setattr(os, "fsync", too_large)
    with pytest.raises(OSError, match="too large") as raised:
        run(settings_in(tmp_path, data, name))
    assert raised.value.filename == str(tmp_path / name)


def survives(step, settings, job):
    """Serve in a child that is killed at the `step`-th moment before or after a disk operation."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status == 0
    moments = itertools.count()

    def fatal(operation):
        def perform(*arguments):
            for action in (lambda: operation(*arguments), lambda: None):
                if next(moments) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                action()

        return perform

    try:
        os.fsync, os.replace = fatal(os.fsync), fatal(os.replace)
        run(settings, job)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


@pytest.mark.parametrize(("job", "output"), [(PLAIN, "scores.csv"), (LATE, "scores")])
def test_a_kill_at_any_step_loses_and_doubles_nothing(tmp_path, data, job, output):
    unbroken = settings_in(tmp_path / "unbroken", data, output)
    run(unbroken, job)
    expected = results(unbroken, job)
    assert (len(expected[0]), len(expected[1])) == (130 + (output == "scores.csv"), 3)
    for step in itertools.count():
        settings = settings_in(tmp_path / str(step), data, output)
        if survives(step, settings, job):
            break
        seen = published(settings.predictions)
        assert seen == expected[0][: len(seen)]
        run(settings, job)
        assert results(settings, job) == expected
    assert step > 30


@pytest.mark.parametrize("name", ["scores.csv", "scores.tsv"])
def test_a_file_of_predictions_stays_well_formed_as_its_columns_change(tmp_path, name):
    ids = ['two\nlines, "quoted"', *"bcdefg"]
    data, keeping = tmp_path / "rows.jsonl", Job(columns=Columns("y", id="id", keep=("x",)))

    def grow(count):
        rows = ({"id": id, "x": n, "y": n % 2} for n, id in enumerate(ids[:count]))
        data.write_bytes(msgspec.json.Encoder().encode_lines(rows))

    for step in itertools.count():
        settings = settings_in(tmp_path / str(step), data, name)
        grow(2), run(settings), grow(4)
        is_whole = survives(step, settings, keeping)
        run(settings, keeping), grow(6), run(settings)
        with Path(settings.predictions).open(newline="") as file:
            header, *rows = csv.reader(file, delimiter="," if name.endswith("csv") else "\t")
        assert header == ["id", "prediction", "probability", "examples", "x"]
        assert [(id, n, x) for id, _, _, n, x in rows] == [
            (ids[n], str(n), str(n) * (n in (2, 3))) for n in range(6)
        ]
        if is_whole:
            break
    assert step > 5


def test_a_file_that_has_no_column_of_examples_only_grows(tmp_path, data, monkeypatch):
    settings, whole = settings_in(tmp_path, data), data.read_text()
    data.write_text("".join(whole.splitlines(keepends=True)[:50]))
    with monkeypatch.context() as patch:
        write = Outbox.write
        patch.setattr(
            Outbox, "write", lambda box, rows: write(box, rows.select(rows.schema.names[:3]))
        )
        run(settings)
    before = published(settings.predictions)
    data.write_text(whole)
    run(settings)
    lines = published(settings.predictions)
    assert (lines[: len(before)], len(lines)) == (before, 131)
    assert {line.count(",") for line in lines} == {2}


def test_an_append_that_was_cut_short_is_finished(tmp_path, data, monkeypatch):
    def half(source, target):
        target.write(source.read(25))
        raise OSError("no space left")

    unbroken, settings = (settings_in(tmp_path / name, data) for name in "ab")
    run(unbroken)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr("shutil.copyfileobj", half)
        run(settings)
    run(settings)
    assert results(settings) == results(unbroken)


def test_a_second_process_is_refused_until_the_first_stops(tmp_path, data):
    settings, stop = settings_in(tmp_path, data), threading.Event()

    class Intruder(Listener):
        def on_commit(self, shard, status):
            with pytest.raises(InputError, match="another process is using"):
                run(settings)
            stop.set()

    run(settings, listeners=[Intruder()], stop=stop, until_idle=False)
    assert 0 < read_task(PLAIN, settings).status().predictions < 130
    run(settings)
    assert read_task(PLAIN, settings).status().predictions == 130


def test_a_file_may_grow_between_runs(tmp_path, data):
    unbroken, settings = (settings_in(tmp_path / name, data) for name in "ab")
    run(unbroken)
    lines = data.read_text().splitlines(keepends=True)
    for count in (70, 70, len(lines)):
        data.write_text("".join(lines[:count]))
        run(settings)
    assert results(settings) == results(unbroken)


def test_a_folder_may_gain_files_between_runs(tmp_path):
    (folder := tmp_path / "in").mkdir()
    settings = settings_in(tmp_path, folder, "scores")
    for part in (0, 1):
        save(trips(40).slice(20 * part, 20), folder / f"part-{part}.parquet")
        run(settings)
    assert [row["id"] for row in published(settings.predictions)] == trips(40)["id"].to_pylist()


@pytest.mark.parametrize(
    ("job", "change", "message"),
    [
        (PLAIN, lambda text: text.replace("00007", "00070"), "changed since the last run"),
        (PLAIN, lambda text: text[:-100], "changed since the last run"),
        (LATE, lambda text: text + "more\n", "grew since the last run"),
    ],
)
def test_another_input_is_refused(tmp_path, data, job, change, message):
    settings = settings_in(tmp_path, data)
    run(settings, job)
    before = results(settings, job)
    data.write_text(change(data.read_text()))
    with pytest.raises(InputError, match=message):
        run(settings, job)
    assert results(settings, job) == before


def test_other_settings_are_refused(tmp_path, data):
    settings = settings_in(tmp_path, data)
    run(settings)
    with pytest.raises(InputError, match="`encoding` was 'utf-8'"):
        run(msgspec.structs.replace(settings, encoding="cp1252"))
    with pytest.raises(InputError, match=r"`labels\.time` was None"):
        run(settings, LATE)


@pytest.mark.parametrize("output", ["scores.csv", "scores"])
def test_an_earlier_runs_predictions_are_not_overwritten(tmp_path, data, output):
    settings = settings_in(tmp_path, data, output)
    run(settings)
    before = published(settings.predictions)
    with pytest.raises(InputError, match="holds another run's rows"):
        run(msgspec.structs.replace(settings, state=str(tmp_path / "fresh")))
    assert published(settings.predictions) == before


def test_settings_that_reject_most_rows_leave_no_state(tmp_path, file):
    settings = settings_in(tmp_path, file("id,y\n1,spam\n2,ham\n"))
    with pytest.raises(InputError, match="2 of 2 rows were rejected"):
        run(settings)
    run(settings, Job(columns=Columns("y", id="id", positive="spam")))
    assert len(published(settings.predictions)) == 3
