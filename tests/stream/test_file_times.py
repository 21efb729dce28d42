"""A file's order and its times cannot show a model the future, and a time has one reading."""

import datetime as dt
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from ocostream.errors import InputError
from ocostream.stream import Columns, Job, Labels, Model, Task, run_arrow
from tests.stream.rig import HOUR, Store, counts, event, feed, joining, label
from tests.stream.test_scored_events import backtested, clicks
from tests.stream.traffic import START

NEW_YORK = "America/New_York"


def shops(days=60):
    """Thirty shops share a daily shock. Each is asked about at 09:00, and known at 20:00."""
    random, day = np.random.default_rng(0), np.arange(days).repeat(30)
    date = np.datetime64("2024-01-01", "D") + day
    t = date + np.timedelta64(9 * HOUR, "s")
    y = 10 * random.normal(size=days)[day] + random.normal(size=len(day))
    times = {"t": t, "seen": t + np.timedelta64(11 * HOUR, "s")}
    return pa.table({"shop": np.tile(np.arange(30), days), "day": day.astype(str), **times, "y": y})


def sales(labels=True, **columns):
    columns = Columns(
        "y", time="t", categorical=("day",), ignore=("seen",) * (not labels), **columns
    )
    return Job(
        columns=columns, model=Model("regression"), labels=Labels("seen", "3d") if labels else None
    )


ORDERS = {
    "by shop": lambda n: np.argsort(n % 30, kind="stable"),
    "two regions": lambda n: np.argsort(n % 30 < 15, kind="stable"),
    "by shop each month": lambda n: np.lexsort((n % 30, n // 900)),
    "newest first": lambda n: n[::-1],
    "two parts swapped": lambda n: np.r_[n[:900], n[1350:], n[900:1350]],
    "shuffled": np.random.default_rng(0).permutation,
}


@pytest.mark.parametrize("labels", [True, False])
@pytest.mark.parametrize("order", ORDERS)
def test_a_file_out_of_order_is_refused(order, labels):
    table = shops().take(ORDERS[order](np.arange(1800)))
    with pytest.raises(InputError, match=r"not in order of time.*Sort them by 't'"):
        run_arrow(table.to_batches(100), sales(labels))


def test_keys_that_share_nothing_may_come_one_after_another():
    table, job, rows = shops(), sales(labels=False, key="shop"), np.arange(1800)
    by_shop = run_arrow(table.take(ORDERS["by shop"](rows)).to_batches(70), job).status()
    in_order = run_arrow(table, job).status()
    assert by_shop.reading.running.loss == pytest.approx(in_order.reading.running.loss)
    with pytest.raises(InputError, match="not in order"):
        run_arrow(table.take(rows[::-1]).to_batches(30), job)


@pytest.mark.parametrize("error", [-HOUR, HOUR, -400 * 24 * HOUR, "jitter"])
def test_a_file_in_order_of_arrival_is_healthy_whatever_some_clocks_say(error):
    table, random = clicks(delay=20), np.random.default_rng(0)
    errors = (
        -random.exponential(30, 6000) if error == "jitter" else error * (random.random(6000) < 0.2)
    )
    table = table.set_column(1, "t", pa.array(table["t"].to_numpy() + errors))
    task, served = backtested(table, joining(on_timeout=False, wait="30m"))
    assert counts(task)["matched"] == len(table["seen"].drop_null())
    assert served["probability"][-2000:].mean() == pytest.approx(0.2, rel=0.15)


def test_clocks_that_run_fast_free_no_label_an_hour_early():
    t = START + np.arange(4000)
    stamps = t + HOUR * (np.random.default_rng(0).random(4000) < 0.2)
    table = pa.table({"id": t, "t": stamps, "seen": t + 1800, "y": t % 2})
    assert run_arrow(table, joining()).status().warm_up == pytest.approx(1800, abs=64)


@pytest.mark.parametrize("days_later", [0, 1])
@pytest.mark.parametrize("form", ["date", "text", "%d/%m/%Y", "%Y%m%d"])
def test_a_label_that_has_only_a_date_comes_at_the_end_of_that_day(form, days_later):
    table = shops()
    seen = table["seen"].to_numpy() + np.timedelta64(days_later, "D")
    dates = seen.astype("M8[D]")
    written = {"date": dates, "text": dates.astype(str)}.get(form)
    if written is None:
        written = [date.strftime(form) for date in dates.tolist()]
    job = sales(date_format=form if "%" in form else None)
    _, served = backtested(table.set_column(3, "seen", pa.array(written)), job)
    _, honest = backtested(table.set_column(3, "seen", pa.array(seen)), sales())
    np.testing.assert_array_equal(served["prediction"], honest["prediction"])


@pytest.mark.parametrize("form", ["midnight", "the event's time"])
def test_a_label_is_not_known_to_the_other_events_of_its_time(form):
    table = shops()
    seen = table["seen"].to_numpy().astype("M8[D]").astype("M8[s]")
    written = table.set_column(3, "seen", pa.array(seen) if form == "midnight" else table["t"])
    served, honest = (backtested(rows, sales(), 7)[1] for rows in (written, table))
    np.testing.assert_array_equal(served["prediction"], honest["prediction"])


def test_label_times_that_mostly_precede_their_events_are_refused():
    table = shops()
    seen = table["t"].to_numpy() - np.timedelta64(1, "h")
    with pytest.raises(InputError, match="1,800 times in 'seen' are before their events' 't'"):
        run_arrow(table.set_column(3, "seen", pa.array(seen)), sales())


def in_new_york(seconds, form):
    moments = [dt.datetime.fromtimestamp(s, ZoneInfo(NEW_YORK)) for s in seconds.tolist()]
    if form == "utc":
        return pa.array(moments, pa.timestamp("s", "UTC"))
    local = [moment.replace(tzinfo=None) for moment in moments]
    return pa.array(map(str, local)) if form == "text" else pa.array(local)


def zoned(zone=NEW_YORK, **labels):
    columns = Columns("y", id="id", time="t", calendar=("t",), timezone=zone)
    return msgspec.structs.replace(joining(**labels), columns=columns)


@pytest.mark.parametrize("change", ["2024-03-10T07:00Z", "2024-11-03T06:00Z"])
@pytest.mark.parametrize("forms", [("text", "utc"), ("typed", "text"), ("utc", "typed")])
def test_local_times_are_the_same_instants_across_a_change_of_the_clocks(change, forms):
    t = int(dt.datetime.fromisoformat(change).timestamp()) + 10 * np.arange(-900, 900)

    def run(of_events, of_labels, size):
        times = {"t": in_new_york(t, of_events), "seen": in_new_york(t + 600, of_labels)}
        return backtested(pa.table({"id": t, **times, "y": t % 70 < 30}), zoned(wait="15m"), size)

    (task, served), (_, expected) = run(*forms, 100), run("utc", "utc", None)
    assert counts(task) == {"matched": 1800}
    assert task.status().join.mean_delay == 600
    assert served["probability"].tolist() == expected["probability"].tolist()


def test_a_restart_in_the_repeated_hour_remembers_which_pass_it_is():
    task, store = Task(zoned(wait="30m")), Store()
    feed(task, [event(1, "2024-11-03 01:40"), event(2, "2024-11-03 01:59")])
    store.commit(task)
    feed(task := store.restore(task.job), [label(2, "2024-11-03 01:01")])
    assert task.status().join.mean_delay == 120


def test_a_new_timezone_cuts_no_wait_short():
    def at(second):
        return str(np.datetime64("2024-06-01T12:00:00") + second)

    task, store = Task(zoned(None, on_timeout=False)), Store()
    feed(task, [event(n, at(n)) for n in range(100)])
    store.commit(task)
    task = store.restore(zoned(on_timeout=False))
    feed(task, [*(event(n, at(n)) for n in range(100, 900)), label(0, at(900))])
    assert counts(task) == {"matched": 1}


def test_positives_with_no_time_are_scored_and_get_a_message(caplog):
    table, job = clicks(delay=20, negatives=False), joining(on_timeout=False, wait="10m")
    seen = [time if n % 2 else None for n, time in enumerate(table["seen"].to_pylist())]
    lost = seen.count(None) - table["seen"].null_count
    status = run_arrow(table.set_column(2, "seen", pa.array(seen)), job).status()
    assert caplog.messages[0].startswith(f"{lost} labels have no time in 'seen'")
    assert status.reading.running.mean_label == pytest.approx(0.2, rel=0.1)


def test_a_class_that_never_comes_names_on_timeout(caplog):
    run_arrow(clicks(negatives=False), joining())
    assert "`on_timeout`" in caplog.text


@pytest.mark.parametrize("column", ["t", "seen"])
@pytest.mark.parametrize(
    ("time", "spelling"), [(20240101, "%Y%m%d"), ("20240101093000", "%Y%m%d%H%M%S")]
)
def test_dates_written_as_digits_are_refused_with_their_format(column, time, spelling):
    rows = {"id": [1], "t": [START], "seen": [START], "y": [True]} | {column: [time]}
    with pytest.raises(InputError, match=f"'{column}' holds dates.*`date_format = \"{spelling}\"`"):
        run_arrow(pa.table(rows), joining())
