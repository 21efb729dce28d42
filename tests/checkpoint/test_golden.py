"""What a release stored opens whole, gives the same next answer, and learns on by today's rules."""

import json
import lzma
import os
import subprocess
import sys

import numpy as np
import pytest

from ocostream import checkpoint
from ocostream.stream import Task, run_arrow
from tests.checkpoint.golden import cases, clicks, readings, waiting
from tests.checkpoint.golden.generate import ESTIMATORS, FOLDER, probe
from tests.stream.rig import Store

CASES = [(name, version) for version, names in cases.NAMES_IN.items() for name in names]
# Compiling every learner that there is would take minutes. Trees this large need the compiler.
INTERPRETED = [
    (name, version)
    for name, version in CASES
    if name in cases.ESTIMATORS or (version == 2 and name not in waiting.JOBS)
]
OBSERVE = """
import json, sys
from tests.checkpoint.golden import cases
print(json.dumps([cases.observed(*case) for case in json.loads(sys.argv[1])]))
"""
COUNTS = ("examples", "counts", "pending", "rows", "matched", "timed_out", "unmatched_label")


@pytest.fixture(scope="module")
def interpreted():
    command = [sys.executable, "-c", OBSERVE, json.dumps(INTERPRETED)]
    path = os.pathsep.join([str(FOLDER.parents[2]), *sys.path])
    settings = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": path}
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(zip(INTERPRETED, json.loads(done.stdout), strict=True))


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0]}-format{case[1]}")
def case(request):
    return request.param


@pytest.fixture(scope="module")
def observed(case, request):
    if case in INTERPRETED:
        return request.getfixturevalue("interpreted")[case]
    return cases.observed(*case)


def recorded(case, part):
    whole = json.loads(cases.reading_of(*case).read_text())
    return {key: value for key, value in whole.items() if key.startswith(part)}


def assert_same_answers(found, case):
    """Trees add their leaves in single precision, which each processor may round its own way."""
    has_trees = "trees" in case[0] or case[0] in ("boosted", "classes")
    readings.assert_same(found, recorded(case, "/answers/"), 1e-5 if has_trees else 1e-9)


def test_it_opens_whole(case, observed):
    readings.assert_same(observed["opened"], recorded(case, "/held/"))


def test_it_gives_the_same_next_answer(case, observed):
    assert_same_answers(observed["opened"], case)


def test_nothing_changes_when_it_is_saved_in_todays_format(observed):
    assert observed["saved again"] == observed["opened"]


@pytest.mark.parametrize("name", waiting.JOBS)
def test_waiting_events_are_scored_as_they_were_served(name):
    found = cases.reading(name, cases.path_of(name, 2))
    readings.assert_same(found, recorded((name, 2), "/settled/"))
    assert found["/held/counts/pending"] == waiting.WAITING
    assert found["/settled/pending"] == 0


@pytest.mark.parametrize("job", [None, clicks.job()], ids=["as stored", "with today's defaults"])
def test_a_click_job_stays_calibrated_through_its_first_waits(job, tmp_path):
    path = tmp_path / "task.ckpt"
    path.write_bytes(lzma.decompress(clicks.PATH.with_suffix(".ckpt.xz").read_bytes()))
    task = Task.load(path, job)
    before = task.estimator().n_examples
    assert task.status().pending > 1000
    task, served, alarms = clicks.traffic().run(task, clicks.WAIT, clicks.STORED_AT)
    assert served == pytest.approx([0.05] * 4, rel=0.1) and not alarms.any()
    assert task.estimator().n_examples > before + 2000


def test_it_learns_every_further_row(case, observed):
    released, found = json.loads(cases.results_of(*case).read_text()), observed["further"]
    if case[0] in cases.ALL_ESTIMATORS:
        released["examples"] = recorded(case, "/held/")["/held/examples"] + len(cases.FURTHER)
    readings.assert_same(found, {name: released[name] for name in COUNTS if name in released})


def test_it_carries_on_about_as_well_as_in_the_release(case, observed):
    name, released = case[0], json.loads(cases.results_of(*case).read_text())
    labels = cases.further_labels(name)

    def loss(served):
        errors = labels - served
        if level := cases.QUANTILES.get(name):
            return np.maximum(level * errors, (level - 1) * errors).mean()
        return (errors**2).mean()

    # A hundredth of a constant's loss is for the cases where the release's is next to nothing.
    allowed = 1.25 * loss(cases.served_in(name, released)) + loss(labels.mean(axis=0)) / 100
    assert loss(cases.served_in(name, observed["further"])) <= allowed


@pytest.mark.parametrize("name", [*ESTIMATORS, "task"])
def test_it_answers_as_the_first_release_did(name):
    expected = json.loads((FOLDER / f"{name}.json").read_text())
    assert probe(name, FOLDER / f"{name}.ckpt") == pytest.approx(expected, rel=1e-9)


def test_a_store_of_old_parts_is_rewritten_whole_at_the_first_commit():
    parts = checkpoint.read(cases.path_of("warm_started_task", 1))["parts"]
    store = Store({name: checkpoint.encode(part) for name, part in parts.items()})
    task = run_arrow(cases.orders(cases.FURTHER[:2], "a"), store.restore(None))
    store.commit(task)
    assert store == {name: checkpoint.encode(part) for name, part in task.parts().items()}
