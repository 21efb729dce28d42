"""`init` and `backtest` on a file that has its labels' times."""

import tomllib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli.commands import refusal, succeeds
from tests.stream.test_file_times import ORDERS, shops
from tests.stream.test_scored_events import DAY, clicks, tickets


@pytest.fixture
def drafted(tmp_path):
    def draft(table):
        pq.write_table(table, data := tmp_path / "data.parquet")
        text = succeeds("init", data, "--target", "y").out.replace("trees = true", "")
        (path := tmp_path / "job.toml").write_text(text)
        return path, tomllib.loads(text)

    return draft


def test_init_waits_for_labels_that_are_always_a_week_late(drafted):
    t = 1_700_000_000 + 1800 * np.arange(2000)
    rows = {"label_ts": t + 7 * DAY, "id": t, "ts": t, "x": np.cos(t), "y": t % 7 < 2}
    path, config = drafted(pa.table(rows))
    assert (config["columns"]["time"], config["labels"]) == (
        "ts",
        {"time": "label_ts", "wait": "9d"},
    )
    assert succeeds("backtest", "--config", path, "--json").json()["labels"]["matched"] == 2000


@pytest.mark.parametrize("negatives", [None, False])
def test_init_assumes_the_class_that_is_never_reported(drafted, negatives):
    table = clicks(negatives=negatives).rename_columns({"seen": "clicked_at"})
    path, config = drafted(table)
    assert config["labels"] == {"time": "clicked_at", "wait": "32m", "on_timeout": False}
    summary = succeeds("backtest", "--config", path, "--json").json()
    assert summary["mean_prediction"] == pytest.approx(summary["mean_label"], rel=0.1)


@pytest.mark.parametrize(
    ("spread", "setting"), [(0, {"on_timeout": False}), (1, {"hold_back": True})]
)
def test_init_sees_that_one_class_comes_much_later(drafted, spread, setting):
    table = clicks(negatives=False)
    t, y = table["t"].to_numpy(), table["y"].to_numpy()
    table = table.set_column(2, "known", pa.array(t + np.where(y, 60, 2400 - spread * (t % 100))))
    assert drafted(table)[1]["labels"] == {"time": "known", "wait": "50m", **setting}


def test_init_takes_no_time_that_says_nothing_of_the_labels(drafted):
    table = tickets(500).drop_columns("seen")
    t = table["t"].to_numpy().astype("M8[s]")
    table = table.append_column("date", pa.array(t.astype("M8[D]")))
    table = table.append_column("called", pa.array(t + 60, mask=np.arange(500) % 2 == 0))
    config = drafted(table)[1]
    assert config["columns"]["time"] == "t"
    assert "labels" not in config


def test_init_reads_dates_that_are_digits(drafted):
    days = (
        np.datetime64("2024-01-01") + np.arange(300) // 5,
        np.datetime64("2024-01-03") + np.arange(300) // 5,
    )
    t, seen = (np.char.replace(day.astype(str), "-", "").astype(int) for day in days)
    path, config = drafted(pa.table({"day": t, "paid": seen, "y": np.cos(np.arange(300))}))
    assert (config["columns"]["date_format"], config["labels"]["wait"]) == ("%Y%m%d", "4d")
    assert succeeds("backtest", "--config", path, "--json").json()["examples"] == 300


def test_a_shuffled_table_keeps_its_dates_and_gets_no_clock(drafted):
    path, config = drafted(shops().drop_columns("seen").take(ORDERS["shuffled"](1800)))
    assert ("time" in config["columns"], config["columns"]["calendar"]) == (False, ["t"])
    succeeds("backtest", "--config", path)


def test_without_an_id_only_the_service_is_refused(drafted):
    path, config = drafted(shops())
    assert "id" not in config["columns"]
    assert succeeds("backtest", "--config", path, "--json").json()["examples"] == 1800
    assert "`serve` needs an `id`" in succeeds("check", path).err
    assert "needs `id`" in refusal("serve", path, "--until-idle")


def test_a_file_out_of_order_writes_nothing(drafted, tmp_path):
    table = shops().append_column("id", pa.array(range(1800)))
    path, _ = drafted(table.take(ORDERS["by shop"](np.arange(1800))))
    outputs = ["--predictions", tmp_path / "out.csv", "--save", tmp_path / "out.ckpt"]
    assert "not in order of time" in refusal("backtest", "--config", path, *outputs)
    assert "not in order of time" in refusal("serve", path, "--until-idle")
    assert not [*tmp_path.glob("out.*"), *tmp_path.glob("*/task.ckpt")]


def test_labels_that_outlast_the_wait_get_a_note(drafted, tmp_path):
    path, config = drafted(tickets())
    wait, page = config["labels"]["wait"], tmp_path / "report.html"
    assert "`wait`" not in succeeds("backtest", "--config", path).err
    path.write_text(path.read_text().replace(f'wait = "{wait}"', ""))
    notes = succeeds("backtest", "--config", path, "--report", page).err
    assert f'raise `wait` under [labels], where "{wait}" fits' in notes
    assert "came after the <code>wait</code> of 24h" in page.read_text()


@pytest.mark.parametrize("order", ["by shop", "newest first", "shuffled", None])
def test_times_that_are_not_named_get_a_note(tmp_path, order):
    table = shops().take(ORDERS[order](np.arange(1800))) if order else shops()
    pq.write_table(table, data := tmp_path / "data.parquet")
    notes = succeeds("backtest", data, "--target", "y").err
    assert ("not in order of the time 't'" in notes) == (order in ("by shop", "newest first"))
    assert "column 'seen' comes after 't'" in notes
