"""The public meter, as a user drives it."""

import math
import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from river import linear_model
from threadpoolctl import threadpool_info, threadpool_limits

from ocostream import ExpertAggregator, HingeClassifier, RegretMeter
from ocostream.errors import InputError
from ocostream.meter.comparator.blas import one_thread
from tests.meter.streams import metered, table


def test_dicts_one_by_one_equal_any_kind_of_batch():
    X, y, p = table("logistic", 1100)
    X.loc[::7, "a"] = np.nan
    meter = RegretMeter()
    for x, label, served in zip(X.to_dict("records"), y, p, strict=True):
        present = {name: value for name, value in x.items() if value == value}
        meter.update(present, bool(label), {False: 1.0 - served, True: served})
    for batch in X, pa.table(X), pl.DataFrame(X.to_dict("list")):
        assert metered(batch, 2 * y - 1, p).reading() == meter.reading()


@pytest.mark.parametrize(("served", "p"), [({}, 0.5), ({False: 0.75}, 0.25), ({1: 0.9}, 0.9)])
def test_a_river_model_may_not_have_met_both_classes(served, p):
    meter = RegretMeter()
    meter.update({"a": 1.0}, True, served)
    assert meter.reading().running.loss == pytest.approx(-math.log(p))


def test_regret_is_the_loss_paid_less_the_comparators():
    X, y, served = table("squared")
    regret = metered(X, y, served, loss="squared").regret
    assert regret.estimate + regret.comparator_loss == pytest.approx(np.sum((served - y) ** 2))


def test_an_estimator_tells_the_meter_what_to_compare_with():
    assert "radius 2" in RegretMeter.for_model(HingeClassifier(radius=2.0)).regret.comparator
    assert (
        RegretMeter.for_model(ExpertAggregator("log")).regret.comparator
        == "best convex mix of the experts"
    )
    with pytest.raises(InputError, match="LogisticRegression does not state its loss"):
        RegretMeter.for_model(linear_model.LogisticRegression())


def test_a_pickled_meter_carries_on():
    X, y, p = table("logistic", 3000)
    meter = pickle.loads(pickle.dumps(metered(X[:1500], y[:1500], p[:1500])))
    meter.update_many(X[1500:], y[1500:], p[1500:])
    assert pickle.loads(pickle.dumps(meter.reading())) == metered(X, y, p).reading()


@pytest.mark.parametrize(
    ("y", "predictions", "w", "message"),
    [
        ([1, 2], [0.5, 0.5], 1.0, "label must be True or False"),
        ([1, "yes"], [0.5, 0.5], 1.0, "label must be a number"),
        ([1, None], [0.5, 0.5], 1.0, "label must be True or False"),
        ([1], [0.5, 0.5], 1.0, "X has 2 rows"),
        ([1, 0], [0.5, 1.5], 1.0, "prediction must be between 0 and 1"),
        ([1, 0], [0.5, math.nan], 1.0, "between 0 and 1, not nan"),
        ([1, 0], [True, False], 1.0, "not the predicted class"),
        ([1, 0], [0.5, 0.5], -1.0, "weight cannot be negative"),
    ],
)
def test_a_bad_batch_is_refused_whole(y, predictions, w, message):
    meter = RegretMeter()
    with pytest.raises(InputError, match=message):
        meter.update_many(np.ones((2, 1)), y, predictions, w)
    assert meter.reading() == RegretMeter().reading()


@pytest.mark.parametrize(
    "row", [({"a": [1]}, 1, 0.5), ({"a": 1}, None, 0.5), ({"a": 1}, 1, 2.0), ({"a": 1}, 1, True)]
)
def test_a_bad_row_is_refused_at_once_and_loses_no_other(row):
    meter = RegretMeter()
    meter.update({"a": 1}, 1, 0.5)
    with pytest.raises(ValueError, match=r"give|must"):
        meter.update(*row)
    assert meter.reading().examples == 1


@pytest.mark.parametrize(
    "settings",
    [{"loss": "mse"}, {"quantile": 1.0}, {"radius": 1.0}, {"window": 0}, {"window": 10**9}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        RegretMeter(**settings)


def test_blas_has_one_thread_until_the_last_meter_is_done():
    def threads():
        return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    with threadpool_limits(2):
        first, second = one_thread(), one_thread()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == 1
        second.__exit__(None, None, None)
        assert threads() == 2


def test_showing_a_reading_needs_no_compiler():
    code = "import sys; from ocostream.meter import Reading; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_probabilities_are_not_taken_for_a_margin():
    with pytest.raises(InputError, match="margin_one"):
        RegretMeter("hinge").update({"a": 1.0}, True, {False: 0.4, True: 0.6})


def test_a_row_that_is_no_dict_is_refused():
    with pytest.raises(InputError, match="a row is a dict"):
        RegretMeter("squared").update([0], 1.0, 1.0)
