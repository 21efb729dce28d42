"""What a job gains from its entities, and that it loses nothing by them."""

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from ocostream.stream import Columns
from tests.history.streams import HOUR, START, errors, job_of, log_loss, payments, readings, served


def replaced(table, **columns):
    return pa.table({name: table[name] for name in table.column_names} | columns)


@pytest.mark.parametrize("churn", [0, 100])
def test_history_finds_the_stolen_cards(churn):
    table = payments(8000, churn=churn)
    task, answers = served(table, job_of(trees=True, max_entities=100))
    assert log_loss(table, answers) < 0.85 * log_loss(
        table, served(table, job_of((), trees=True))[1]
    )
    history = task.status().history
    assert (history.forgotten > 0) == bool(churn) and history.shares["base"] < 0.3


@pytest.mark.parametrize(
    ("loss", "level"), [("squared", 0.5), ("absolute", 0.5), ("quantile", 0.9)]
)
def test_every_loss_follows_a_wandering_level(loss, level):
    table, settings = readings(8000), {"quantile": level} if loss == "quantile" else {}
    jobs = (job_of(e, kind="regression", loss=loss, **settings) for e in (["card"], []))
    ours, base = (errors(table, served(table, job)[1]) for job in jobs)
    paid = [np.maximum(level * e, (level - 1) * e).mean() for e in (ours, base)]
    assert paid[0] < 0.5 * paid[1]
    if loss == "squared":
        assert abs(ours.mean()) < 0.1 * ours.std()
    else:
        assert np.mean(ours < 0) == pytest.approx(level, abs=0.02)


def test_intervals_go_around_the_mix():
    table = readings(6000)
    answers = served(table, job_of(kind="regression", coverage=0.9))[1][3000:]
    y, lower, upper = (
        table["y"][3000:].to_numpy(),
        *(answers[n].to_numpy() for n in ("lower", "upper")),
    )
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.9, abs=0.03)
    assert np.mean(upper - lower) < 6


def test_many_classes_gain_from_each_entity_s_last_class():
    random, row = np.random.default_rng(0), np.arange(5000)
    card = random.integers(20, size=len(row))
    y = np.array(list("abcd"))[random.integers(4, size=(20, 10))[card, row // 500]]
    table = pa.table(
        {"id": row, "time": START + row, "card": card, "y": y, "known": START + row + 5}
    )
    jobs = (job_of(entities, kind="multiclass") for entities in (["card"], []))
    ours, base = (
        np.mean((served(table, job)[1]["prediction"].to_numpy() == y)[2500:]) for job in jobs
    )
    assert ours > 0.85 > 0.5 > base


@pytest.mark.parametrize("kind", ["logistic", "regression"])
def test_an_entity_that_tells_nothing_costs_little(kind):
    random, count = np.random.default_rng(1), 12_000
    x = random.normal(size=(4, count))
    y = 2 * x[0] * x[1] + x[2] + random.logistic(size=count)
    table = pa.table(
        {f"x{k}": column for k, column in enumerate(x)}
        | {"card": random.integers(500, size=count), "time": START + np.arange(count)}
        | {"y": y > 0 if kind == "logistic" else y, "known": np.zeros(count)}
    )
    loss = log_loss if kind == "logistic" else lambda *both: np.sqrt(np.mean(errors(*both) ** 2))
    jobs = (job_of(e, late=False, id=None, kind=kind, trees=True) for e in (["card"], []))
    ours, base = (loss(table, served(table, job)[1]) for job in jobs)
    assert ours < 1.02 * base


def test_a_gap_that_was_constant_may_move():
    table = readings(8000)
    shift = HOUR * (np.arange(len(table)) >= 7000)
    moved = replaced(table, **{name: table[name].to_numpy() + shift for name in ("time", "known")})
    steady, changed = (errors(t, served(t, job_of(kind="regression"))[1]) for t in (table, moved))
    assert np.abs(changed - steady).max() < 1.5


@pytest.mark.parametrize("column", ["y", "wind"])
@pytest.mark.parametrize("wild", [1e7, -1e99])
def test_one_wild_number_does_no_lasting_harm(column, wild):
    table = readings(6000)
    values = table[column].to_numpy().copy()
    values[2000] = wild
    tables = table, replaced(table, **{column: values})
    clean, harmed = (errors(t, served(t, job_of(kind="regression"))[1]).std() for t in tables)
    assert harmed < 1.1 * clean


def test_heavy_rows_pull_the_prediction_towards_them():
    table, is_light = readings(6000), np.random.default_rng(0).random(6000) < 0.5
    table = replaced(table, y=table["y"].to_numpy() + 4 * is_light, w=np.where(is_light, 100, 900))
    columns = Columns("y", id="id", time="time", weight="w", entities=["card"])
    job = msgspec.structs.replace(job_of(kind="regression"), columns=columns)
    found = errors(table, served(table, job)[1])
    assert np.average(found, weights=table["w"][3000:]) == pytest.approx(0, abs=0.25)


def test_no_prediction_sees_a_label_before_it_is_known():
    table = payments(3000, delay=30_000)
    y = table["y"].to_numpy(zero_copy_only=False)
    other = replaced(table, y=np.where(np.arange(3000) > 1500, ~y, y))
    first, second = (served(t, job_of())[1]["probability"].to_numpy() for t in (table, other))
    assert np.array_equal(first[:2001], second[:2001]) and first[2003] != second[2003]


def test_the_previous_baseline_is_each_entity_s_own():
    table = readings(2000)
    own, of_all = (
        served(table, job_of(entities, kind="regression"))[0]
        .status()
        .reading.running.baselines["previous"]
        for entities in (["card"], [])
    )
    assert own < 0.2 * of_all
