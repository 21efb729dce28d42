"""Checkpoints that were written once, and must open and predict the same for ever."""

import json

import pytest

import ocostream
from ocostream.stream import Task, run_arrow
from tests.checkpoint.golden.generate import ESTIMATORS, FOLDER, LEARNT, PROBED, events, probe


@pytest.mark.parametrize("name", [*ESTIMATORS, "task"])
def test_it_opens_and_predicts_the_same(name):
    expected = json.loads((FOLDER / f"{name}.json").read_text())
    assert probe(name, FOLDER / f"{name}.ckpt") == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_goes_on_learning(name):
    model, (_, row, target) = ocostream.load(FOLDER / f"{name}.ckpt"), ESTIMATORS[name]
    before = model.weights
    for n in PROBED:
        model.learn_one(row(n), target(n))
    assert (model.n_examples, model.weights != before) == (len(LEARNT) + len(PROBED), True)


def test_a_task_settles_its_pending_events():
    status = run_arrow(events(PROBED, PROBED), Task.load(FOLDER / "task.ckpt")).status()
    assert (status.examples, status.pending) == (len(LEARNT) + len(PROBED), 0)
