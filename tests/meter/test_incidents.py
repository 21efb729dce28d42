"""The figures that alerts are built on."""

import numpy as np
import pytest

from ocostream import RegretMeter
from ocostream.meter.reading import SHIFT_DEVIATIONS, SPIKE_DEVIATIONS, WORSE_THAN_CONSTANT
from tests.meter.streams import metered, table


def trouble(X, y):
    features = metered(X, y, batch=999).reading().features
    return {f.name: "stuck" for f in features if f.stuck} | {
        f.name: "shifted" for f in features if f.shift > SHIFT_DEVIATIONS
    }


def test_a_clean_stream_raises_nothing():
    X, y, p = table("logistic", 8000)
    X = X.assign(flat=1.0, month=X.index // 3000, rare=(X.index % 2000 == 0) * 1.0)
    reading = metered(X, y, p).reading()
    assert not trouble(X, y)
    assert reading.spike < SPIKE_DEVIATIONS
    assert 0.0 < reading.lapse < 1.0
    deviations = {feature.name: feature.deviation for feature in reading.features}
    assert deviations["c"] == pytest.approx(X["c"].std(), rel=0.02)


@pytest.mark.parametrize(("column", "value"), [("a", 3.0), ("a", np.nan), ("colour", "c1")])
def test_a_feature_is_stuck_after_1024_rows(column, value):
    X, y, _ = table("logistic", 4500)
    X.loc[3476:, column], X.loc[3475, "colour"] = value, "c0"
    assert not trouble(X[:-1], y[:-1])
    assert trouble(X, y) == {"a" if column == "a" else "colour=c1": "stuck"}


def test_a_shift_is_reported_while_it_lasts_and_no_longer():
    X, y, _ = table("logistic", 24_000)
    X.loc[3000:20_000, "c"] *= 1000.0
    assert trouble(X[:3100], y[:3100]) == trouble(X[:20_000], y[:20_000]) == {"c": "shifted"}
    assert not trouble(X, y)


def test_a_lasting_shift_becomes_the_usual():
    X = np.random.default_rng(0).normal(size=(275_000, 1))
    X[3000:] += 1e6
    assert not trouble(X, np.ones(len(X)))


def test_lasting_shifts_do_not_make_the_next_one_usual():
    X = np.random.default_rng(0).normal(size=(552_000, 1))
    for start in (3000, 275_000, 550_000):
        X[start:] += 1e6
    assert trouble(X, np.ones(len(X))) == {"0": "shifted"}


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared", "quantile"])
def test_a_short_lapse_stays_in_view_for_a_while(loss):
    X, y, served = table(loss, 6000)
    y[4500:4750] = (1.0 if y.max() == 1.0 else 2e6) - y[4500:4750]

    def reading(size):
        return metered(X[:size], y[:size], served[:size], loss=loss).reading()

    assert reading(4750).spike > SPIKE_DEVIATIONS > reading(5400).spike
    assert reading(5400).lapse > WORSE_THAN_CONSTANT > reading(6000).lapse


@pytest.mark.parametrize("last_positive", [100, 3900])
def test_a_rare_class_is_no_lapse(last_positive):
    y = np.zeros(4000)
    y[[50, last_positive]] = 1.0
    assert metered(y[:, None], y, np.full(4000, 5e-4)).reading().lapse < WORSE_THAN_CONSTANT


def rare_events(share, size):
    """Return labels, and the true chances, in which most positives stand out."""
    random = np.random.default_rng(0)
    chances = np.where(random.random(size) < share, 0.9, share / 10)
    return (random.random(size) < chances) * 1.0, chances


def alarms_by_row(y, served):
    meter, alarms = RegretMeter(), {}
    for stop in range(512, len(y) + 1, 512):
        rows = slice(stop - 512, stop)
        meter.update_many(np.zeros((512, 1)), y[rows], served[rows])
        reading = meter.reading()
        alarms[stop] = reading.lapse > WORSE_THAN_CONSTANT, reading.spike > SPIKE_DEVIATIONS
    return alarms


@pytest.mark.parametrize("share", [0.01, 0.001])
def test_a_rare_class_is_quiet_until_the_model_stops_finding_it(share):
    at, after = round(200 / share), round(32 / share)
    y, served = rare_events(share, at + after)
    served[at:] = np.random.default_rng(1).permutation(served[at:])
    alarms = alarms_by_row(y, served)
    assert not any(any(both) for row, both in alarms.items() if row <= at)
    assert any(lapse for lapse, _ in alarms.values())


@pytest.mark.parametrize("share", [0.01, 0.001])
def test_a_rare_class_that_grows_is_a_spike(share):
    at, after = round(200 / share), round(16 / share)
    y, served = rare_events(share, at + after)
    y[at:] = np.maximum(y[at:], np.random.default_rng(1).random(after) < 2 * share)
    assert any(spike for row, (_, spike) in alarms_by_row(y, served).items() if row > at)


def test_names_that_keep_changing_leave_room_for_a_column_that_comes_late():
    x = np.random.default_rng(0).normal(size=42_000)
    x[40_000:] += 100.0
    X = [
        {f"id {n // 10}": value} | ({"late": value} if n > 5000 else {})
        for n, value in enumerate(x)
    ]
    assert trouble(X, np.ones(len(X))) == {"late": "shifted"}


def test_one_wild_row_is_no_spike():
    X, y, served = table("squared", 6000)
    y[5900] += 1e3 * y.std()
    assert metered(X, y, served, loss="squared").reading().spike < SPIKE_DEVIATIONS
