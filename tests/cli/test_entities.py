"""Entities on the command line: options, files, advice, and what is stored."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from ocostream.stream import Task
from ocostream.stream.process.roles import find_labels
from tests.cli.commands import refusal, succeeds
from tests.history.streams import START, job_of, payments, served

BIG, COUNT = 2**53, "card: events in all"
TIMED = "--target", "y", "--time", "time"


def config(columns='entities = ["card"]', labels='time = "known"\nwait = "30d"', more=""):
    late = f"[labels]\n{labels}" if labels else 'ignore = ["known"]'
    Path("job.toml").write_text(
        f'[columns]\ntarget = "y"\nid = "id"\ntime = "time"\n{columns}\n{late}\n{more}\n'
        '[monitor]\nlisten = ""\n'
        '[file]\npath = "in.parquet"\npredictions = "out.jsonl"\nstate = "state/"\n'
    )
    return "job.toml"


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.fixture
def table():
    pq.write_table(found := payments(600, delay=6000, churn=20), "in.parquet")
    return found


def test_options_a_config_and_a_file_service_answer_alike(table):
    expected = served(table, job_of(["card", ["card", "shop"]]))[1]["probability"].to_pylist()
    entities = "--entity", "card", "--entity", "card, shop"
    succeeds("backtest", "--config", config(""), *entities, "--predictions", "p.jsonl")
    checked = succeeds("check", config('entities = ["card", ["card", "shop"]]')).out
    succeeds("serve", "job.toml", "--until-idle")
    for path in ("p.jsonl", "out.jsonl"):
        assert [row["probability"] for row in lines(path)] == expected
    assert "an entity" in checked


def test_mistakes_are_refused_before_any_work(table):
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    for path in ("in.parquet", "in.jsonl"):
        assert "did you mean 'card'" in refusal("backtest", path, *TIMED, "--entity", "crad")
    plain = "backtest", "in.parquet", "--target", "y"
    assert "(--time); perhaps it is 'time'" in refusal(*plain, "--entity", "card")
    assert "--entity" in refusal(*plain, "--features", "f.csv")
    assert "--time" in refusal(*plain, "--score-from", "2024-01-01")
    assert "is not a time" in refusal(*plain, "--time", "time", "--score-from", "May")
    assert "nothing to score" in refusal(*plain, "--time", "time", "--score-from", "2030-01-01")
    path = Path(config(labels=""))
    path.write_text(path.read_text().replace('time = "time"', ""))
    assert "(--time)" in refusal("check", path)
    assert "(--time)" in refusal("serve", path, "--until-idle")
    assert not Path("state").exists() and not Path("f.csv").exists()


def write_ids(kind, ids):
    rows = [{"time": START + t, "card": {"id": id}, "y": t % 2} for t, id in enumerate(ids)]
    if kind == "jsonl":
        Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), "in.parquet")
    else:
        cells = (f"{START + t},{'' if id is None else id},{t % 2}\n" for t, id in enumerate(ids))
        Path("in.csv").write_text("time,card.id,y\n" + "".join(cells))


@pytest.mark.parametrize(
    "setting", ["", 'ignore = ["card"]', 'ignore = ["card.id"]', 'features = ["time"]']
)
@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_ids_survive_every_reader(kind, setting):
    ids, counts = [BIG, None, BIG + 1, 0, BIG + 1, 7], [1, None, 1, 1, 2, 1]
    if kind != "parquet":
        ids, counts = [*ids, 7.0, "7", "007", 0.5], [*counts, 2, 3, 1, 1]
    write_ids(kind, [5] * 600 + ids)  # a reader goes by the types of the first rows
    Path("job.toml").write_text(f'[columns]\ntarget = "y"\ntime = "time"\n{setting}')
    options = "--config", "job.toml", "--entity", "card.id", "--features", "f.jsonl"
    succeeds("backtest", f"in.{kind}", *options)
    assert [row["card.id: events in all"] for row in lines("f.jsonl")[600:]] == counts


def test_long_ids_give_the_same_answers_in_every_format():
    found = []
    for kind in ("csv", "jsonl", "parquet"):
        write_ids(kind, [BIG + 1 + t * t % 7 for t in range(100)])
        summary = succeeds("backtest", f"in.{kind}", *TIMED, "--entity", "card.id", "--json")
        found.append(summary.json()["mean_loss"])
    assert found[0] == found[1] == found[2]


def test_long_ids_keep_their_digits_under_a_thousands_mark():
    write_ids("csv", [f'"{id:,}"' for id in (BIG, BIG + 1, 10**20, 10**20 + 1, BIG + 1)])
    options = "--entity", "card.id", "--thousands", ",", "--features", "f.jsonl"
    succeeds("backtest", "in.csv", *TIMED, *options)
    assert [row["card.id: events in all"] for row in lines("f.jsonl")] == [1, 1, 1, 1, 2]


def test_a_gap_among_numeric_ids_is_no_entity():
    write_ids("csv", [1, 2, 3, "NA", 1, "NA"])
    succeeds("backtest", "in.csv", *TIMED, "--entity", "card.id", "--features", "f.jsonl")
    assert [row["card.id: events in all"] for row in lines("f.jsonl")] == [1, 1, 1, None, 2, None]


def test_a_label_may_name_its_entity():
    rows = {"id": [1, 1], "card": ["a", "a"], "amount": [3.0, None], "y": [True, True]}
    assert find_labels(job_of(), pa.record_batch(rows)).tolist() == [False, True]


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl"])
def test_features_are_written_as_they_were_served(table, kind):
    succeeds("backtest", "--config", config(), "--features", f"f.{kind}", "--report", "r.html")
    read = {"parquet": pq.read_table, "csv": csv.read_csv}.get(kind)
    written = read(f"f.{kind}").to_pylist() if read else lines("f.jsonl")
    rows = table.to_pylist()
    assert [row["id"] for row in written] == table["id"].to_pylist()
    for t, row in enumerate(rows):
        earlier = [other for other in rows[:t] if other["card"] == row["card"]]
        assert written[t][COUNT] == len(earlier) + 1
        assert written[t]["card: labels known"] == sum(e["known"] <= row["time"] for e in earlier)
    change = [row["all events: change in amount since its last event"] for row in written]
    assert change[0] is None
    assert change[-1] == pytest.approx(rows[-1]["amount"] - rows[-2]["amount"], abs=1e-3)


def test_features_keep_their_names_where_keys_choose_other_numbers_and_expire():
    row = np.arange(9000)
    is_late = row >= 200
    columns = {"time": START + 600 * row, "card": row % 7, "shop": np.where(is_late, "new", "old")}
    columns |= {"a": pa.array(row * 2.0, mask=is_late), "b": pa.array(row * 3.0, mask=~is_late)}
    pq.write_table(pa.table(columns | {"id": row, "y": row % 3 == 0, "known": row}), "in.parquet")
    path = config('entities = ["card"]\nkey = "shop"', "", '[model]\nmax_idle = "1d"')
    summary = succeeds("backtest", "--config", path, "--features", "f.parquet", "--json").json()
    written = pq.read_table("f.parquet")
    a, b = (written[f"card: change in {n} since its last event"].to_pylist() for n in "ab")
    assert summary["models"] == 1 and written["key"][0].as_py() == "old"
    assert (a[199], b[199], a[-1], b[-1]) == (14, None, None, 21)


@pytest.mark.parametrize("entities", ["", 'entities = ["card"]'])
@pytest.mark.parametrize(
    "labels", ["", 'wait = "1d"', 'time = "known"', 'time = "known"\nwait = "2h"\nhold_back = true']
)
def test_scores_start_at_a_time_and_learning_does_not(table, entities, labels):
    path = config(entities + '\nignore = ["known"]' * (labels == 'wait = "1d"'), labels)
    succeeds("backtest", "--config", path, "--predictions", "all.parquet")
    options = "--score-from", START + 60 * 400, "--predictions", "p.parquet", "--report", "r.html"
    summary = succeeds("backtest", "--config", path, *options, "--json").json()
    answers = pq.read_table("p.parquet")
    p, y = answers["probability"].to_numpy()[400:], table["y"].to_numpy()[400:]
    assert answers == pq.read_table("all.parquet")
    assert [summary[name] for name in ("rows", "warm_up", "scored")] == [600, 400, 200]
    assert summary["mean_loss"] == pytest.approx(-np.log(np.where(y, p, 1 - p)).mean())
    assert summary["score_from"] == "2023-11-15T04:53:20Z"
    assert summary["score_from"] in Path("r.html").read_text()


def test_the_time_to_score_from_is_read_like_the_time_column():
    rows = (f"0{1 + t // 24}/03/2024 {t % 24}:00,{t % 5},{t % 2}\n" for t in range(72))
    Path("in.csv").write_text("time,x,y\n" + "".join(rows))
    Path("job.toml").write_text(
        '[columns]\ntarget = "y"\ntime = "time"\n'
        'date_format = "%d/%m/%Y %H:%M"\ntimezone = "Asia/Tokyo"'
    )
    for start in ("02/03/2024 00:00", "2024-03-02", "2024-03-01T15:00:00Z"):
        options = "--config", "job.toml", "--score-from", start, "--json"
        assert succeeds("backtest", "in.csv", *options).json()["scored"] == 48


def test_columns_that_name_what_comes_back_are_proposed(table):
    random = np.random.default_rng(0)
    more = {"terminal": random.integers(30, size=600), "clicks": random.integers(30, size=600)}
    more |= {"new_customer": random.integers(2, size=600)}
    more |= {"caller": random.choice(random.integers(200, size=90), 600)}
    more |= {"minutes": 5 * random.integers(40, size=600) + (random.random(600) < 0.2)}
    table = pa.table(table.to_pydict() | more).drop_columns("shop")
    pq.write_table(table, "in.parquet")
    Path("job.toml").write_text(succeeds("init", "in.parquet", "--target", "y").out)
    columns = tomllib.loads(Path("job.toml").read_text())["columns"]
    assert (
        columns["entities"] == ["card", "terminal", "caller"]
        and "terminal" in columns["categorical"]
    )
    hint = succeeds("backtest", "in.parquet", "--target", "y").err
    assert "--time time --entity card --entity terminal --entity caller\n" in hint
    assert "--entity" not in succeeds("backtest", "in.parquet", *TIMED, "--entity", "card").err
    pq.write_table(table.drop_columns(["time", "known"]), "in.parquet")
    assert "\nentities" not in succeeds("init", "in.parquet", "--target", "y").out
    assert "--entity" not in succeeds("backtest", "in.parquet", "--target", "y").err


@pytest.mark.parametrize("source", ["job.toml", "state", "state/task.ckpt", "export.ckpt"])
def test_an_entity_leaves_what_is_stored(source):
    table = payments(600, churn=20)
    cards = pa.array([f"card-{card}-x" for card in table["card"].to_pylist()])
    pq.write_table(table.set_column(2, "card", cards), "in.parquet")
    succeeds("serve", config('entities = ["card", ["card", "shop"]]'), "--until-idle")
    succeeds("export", "job.toml", "export.ckpt")
    stored = Path(source if source == "export.ckpt" else "state/task.ckpt")
    before, card = succeeds("inspect", source, "--json").json(), cards[-1].as_py()
    assert card.encode() in stored.read_bytes()
    assert "--yes" in refusal("forget", source, "--entity", f"card={card}")
    assert "not among" in refusal("forget", source, "--entity", "amount=3", "--yes")
    assert "card=c17" in refusal("forget", source, "--entity", card, "--yes")
    succeeds("forget", source, "--entity", f"card={card}", "--yes")
    assert card.encode() not in stored.read_bytes()
    assert "nothing is stored" in refusal("forget", source, "--entity", f"card={card}", "--yes")
    after = succeeds("inspect", source, "--json").json()["shards"]["0"]["history"]
    held = before["shards"]["0"]["history"]["entities"]["card"]
    assert after["entities"]["card"] + 1 == held == len({*cards})
    assert sum(after["shares"].values()) == pytest.approx(1)
    assert any(name.startswith("card: ") for name in before["importances"])
    succeeds("serve", "job.toml", "--until-idle")
    assert len(lines("out.jsonl")) == 600


def test_an_entity_that_lost_its_record_is_still_erased_by_name(table):
    path = config(more="[model]\nmax_entities = 5")
    succeeds("backtest", "--config", path, "--save", "a.ckpt")
    assert "5 by card" in succeeds("inspect", "a.ckpt").out
    card = table["card"][0].as_py()
    succeeds("forget", "a.ckpt", "--entity", f"card={card}", "--yes")
    assert card not in Task.load("a.ckpt").model_set.lexicon.state()["categories"]
