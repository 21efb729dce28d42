"""The monitors that need no label."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
from msgspec.structs import replace

from ocostream import checkpoint
from ocostream.meter.reading import PREDICTION_DEVIATIONS, SHIFT_DEVIATIONS
from ocostream.stream import Columns, Job, Labels, Model, Task, run_arrow
from ocostream_connectors.report import summarize
from tests.checkpoint.golden import cases
from tests.stream.rig import Store, event, feed, joining

PROMPT = Job(columns=Columns("y", id="id", ignore=("t", "known")))
LATE = Job(columns=Columns("y", id="id", time="t"), labels=Labels(time="known", wait="8d"))
WEEK = 7 * 86_400
AMOUNTS = {
    "light": lambda random, count: random.gamma(4.0, 10.0, count),
    "lognormal": lambda random, count: random.lognormal(3.0, 2.5, count),
    "pareto": lambda random, count: 1.0 + random.pareto(1.1, count),
    "signed": lambda random, count: random.standard_t(3.0, count),
}


def payments(count, amounts="light", seed=0):
    """One a minute, labelled a week later. No card comes twice."""
    random, n = np.random.default_rng(seed), np.arange(count)
    x = random.normal(size=count)
    return {
        "id": n,
        "t": 1_700_000_000 + 60 * n,
        "known": 1_700_000_000 + 60 * n + WEEK,
        "x": x,
        "amount": AMOUNTS[amounts](random, count),
        "city": random.choice(["Oslo", "Lima", "Pune", "Kobe"], count).astype(object),
        "card": np.array([f"card {k}" for k in n], object),
        "y": 2.0 * x + random.logistic(size=count) > 4.0,
    }


def table(columns):
    return pa.table({name: pa.array(cells, from_pandas=True) for name, cells in columns.items()})


def alarms(status):
    found = {"learning"} if status.learning_stopped or status.only_class else set()
    found |= {"answers"} if status.served.shift > PREDICTION_DEVIATIONS else set()
    for feature in status.reading.features:
        shifted, name = feature.shift > SHIFT_DEVIATIONS, feature.name.partition("=")[0]
        signs = feature._asdict() | {"shifted": shifted}
        found |= {f"{name} {s}" for s in ("stuck", "shifted", "emptied", "filled") if signs[s]}
    return found


def watch(job, columns):
    """Return the alarms at each scrape, by the count of events served."""
    task, seen = Task(job), {}

    def scrape(outcome):
        status = task.status()
        seen.setdefault(status.predictions, alarms(status))

    run_arrow(table(columns).to_batches(250), task, on_outcome=scrape)
    return seen


def between(seen, start, stop):
    return set().union(*(found for rows, found in seen.items() if start < rows <= stop))


@pytest.mark.parametrize("amounts", AMOUNTS)
@pytest.mark.parametrize(("at", "factor"), [(5000, 100.0), (30_500, 100.0), (30_500, 0.01)])
def test_a_change_of_units_shows_within_2000_events_and_long_before_a_label(amounts, at, factor):
    columns = payments(at + 2000, amounts)
    columns["amount"][at:] *= factor
    seen = watch(LATE, columns)
    assert not between(seen, 0, at)
    assert "amount shifted" in seen[at + 2000]


def test_one_wild_value_is_no_shift():
    columns = payments(8000)
    columns["amount"][6000] = 1e12
    assert not between(watch(PROMPT, columns), 0, 8000)


@pytest.mark.parametrize("at", [5000, 30_500])
@pytest.mark.parametrize(
    ("column", "value", "share", "sign"),
    [
        ("city", None, 1.0, "emptied"),
        ("card", None, 0.9, "emptied"),
        ("amount", np.nan, 0.99, "emptied"),
        ("city", "unknown", 1.0, "filled"),
        ("card", "unknown", 0.7, "filled"),
    ],
)
def test_a_column_that_empties_or_fills_is_named(column, value, share, sign, at):
    columns = payments(at + 2000)
    columns[column][at:][np.random.default_rng(1).random(2000) < share] = value
    # The model has long had no room for the name of a new category.
    seen = watch(replace(LATE, model=Model(max_features=1000)), columns)
    assert not between(seen, 0, at)
    assert f"{column} {sign}" in seen[at + 2000] <= {f"{column} {sign}", f"{column} stuck"}


def test_a_column_of_words_that_empties_is_named():
    columns = payments(7000)
    columns["city"] = np.where(columns["id"] < 5000, columns["city"] + " to " + columns["card"], "")
    job = replace(PROMPT, columns=replace(PROMPT.columns, text=("city",)))
    seen = watch(job, columns)
    assert not between(seen, 0, 5000)
    assert "city emptied" in seen[7000]


@pytest.mark.parametrize("at_night", [0.0, np.nan])
@pytest.mark.parametrize(("broken", "within"), [(437.0, 2000), ("as at night", 6000)])
def test_nights_become_usual_and_a_sensor_that_sticks_still_pages(at_night, broken, within):
    day, at = 5000, 14 * 5000 + 1000
    columns = payments(at + within)
    height = np.sin(2 * np.pi * columns["id"] / day)
    columns["sun"] = np.where(height > 0.0, 20.0 * height * columns["amount"], at_night)
    columns["sun"][at:] = at_night if broken == "as at night" else broken
    seen = watch(LATE, columns)
    assert not between(seen, 2 * day + 2000, at)
    assert "sun stuck" in seen[at + within]


def test_one_outage_does_not_make_the_next_usual():
    columns = payments(14_000)
    columns["amount"][4000:9000] = columns["amount"][12_000:] = 0.0
    assert "amount stuck" in watch(PROMPT, columns)[14_000]


def test_answers_that_move_warn_and_a_models_first_labels_do_not():
    columns, at = payments(32_000), 30_000
    columns["x"][at:] += 4.0
    task = Task(replace(LATE, model=Model(threshold=0.7)))
    seen = watch(task.job, columns)
    assert not between(seen, 0, at)
    assert seen[32_000] == {"answers"}
    answers = []
    run_arrow(table(columns), task, on_outcome=lambda outcome: answers.append(outcome.predictions))
    block, served = pa.Table.from_batches(answers)[30 * 1024 : 31 * 1024], task.status().served
    assert served.flagged == pytest.approx(np.mean(block["prediction"].to_numpy()))
    assert served.mean_prediction == pytest.approx(np.mean(block["probability"].to_numpy()))


@pytest.mark.parametrize("learn", [True, False])
def test_a_renamed_target_pages_unless_the_job_is_frozen(learn):
    rows, task = table(payments(8000)), Task(replace(PROMPT, model=Model(learn=learn)))
    assert not run_arrow(rows[:5000], task).status().learning_stopped
    (renamed,) = rows[5000:7000].rename_columns({"y": "label"}).to_batches()
    task.process(renamed)
    assert task.status().learning_stopped == learn
    assert not run_arrow(rows[7000:], task).status().learning_stopped


@pytest.mark.parametrize("share", [0.01, 0.0005])
def test_rare_labels_are_no_stop(share):
    columns = payments(60_000)
    is_known = np.random.default_rng(0).random(60_000) < share
    columns["y"] = np.where(is_known, columns["x"] > 0.0, np.nan)
    assert not between(watch(PROMPT, columns), 0, 60_000)


@pytest.mark.parametrize("kind", ["logistic", "multiclass"])
@pytest.mark.parametrize("on_timeout", ["drop", False])
def test_a_job_that_learns_one_class_says_so_and_names_on_timeout(kind, on_timeout):
    columns = payments(3000)
    columns["known"] = np.where(columns["y"], columns["t"] + 60, np.nan)
    labels = Labels(time="known", wait="30m", on_timeout=on_timeout, hold_back=True)
    job = replace(LATE, model=Model(kind), labels=labels)
    status = run_arrow(table(columns), job).status()
    assert (status.only_class is not None) == (on_timeout == "drop")
    assert ("`on_timeout`" in summarize(job, status)["verdict"]) == (on_timeout == "drop")


def test_a_rare_class_is_given_time_to_come():
    columns = payments(12_000) | {"y": np.zeros(12_000, bool)}
    seen = watch(PROMPT, columns)
    assert not between(seen, 0, 9000)
    assert seen[12_000] == {"learning"}


def test_any_batches_and_restarts_give_the_same_state():
    columns = payments(24_000)
    columns["amount"][20_000:] *= 100.0
    columns["city"][21_000:] = "unknown"
    (rows,), task, store = table(columns).to_batches(), Task(PROMPT), Store()
    cuts = np.random.default_rng(0).integers(24_000, size=12).tolist()
    for start, stop in itertools.pairwise(sorted({0, 1, 16_384, *cuts, 24_000})):
        task.process(rows[start:stop])
        store.commit(task)
        task = store.restore(PROMPT)
    whole = run_arrow([rows], PROMPT)
    assert store["served"] == checkpoint.encode(whole.parts()["served"])
    assert alarms(task.status()) >= {"amount shifted", "city filled"}


def test_a_column_that_the_config_drops_is_no_incident():
    rows = table(payments(8000))
    job = replace(PROMPT, columns=replace(PROMPT.columns, ignore=("t", "known", "amount")))
    task = Task.restore(job, run_arrow(rows[:5000], PROMPT).parts())
    assert not alarms(run_arrow(rows[5000:], task).status())


def test_a_forgotten_keys_categories_and_columns_are_erased():
    job = replace(PROMPT, columns=replace(PROMPT.columns, key="shop"))
    columns = payments(3000)
    is_own = columns["id"] >= 1500
    columns["shop"], columns["city"][is_own] = np.where(is_own, "alice", "bob"), "Hidden Vale"
    columns["alices_own"] = np.where(is_own, columns["x"], np.nan)
    task = run_arrow(table(columns), job)
    assert {"city=Hidden Vale", "alices_own"} < {f.name for f in task.status().reading.features}
    task.forget("alice")
    assert [feature.name for feature in task.status().reading.features] == ["amount", "x"]


def test_what_a_release_found_usual_is_kept():
    task = Task.load(cases.path_of("task", 2))
    found = {feature.name: feature.deviation for feature in task.status().reading.features}
    assert found == pytest.approx({"level": 2.917239948, "price": 25.70344095})  # as it read them


def test_a_burst_of_labels_that_come_as_whole_rows_is_not_watched_as_events():
    task, x = Task(joining()), np.random.default_rng(0).normal(size=3000).tolist()
    feed(task, [event(n, n, x=x[n]) for n in range(3000)])
    feed(task, [event(n, n, x=0.0, y=x[n] > 0) for n in range(3000)])
    assert (task.status().examples, alarms(task.status())) == (3000, set())
