import io
import json

import numpy as np
import pytest
from rich.console import Console

from ocostream.errors import InputError
from ocostream.stream import Columns, Job, Model, Reject, Task
from ocostream_connectors.report import Requirement, print_summary, summarize
from ocostream_connectors.report.verdict import judge
from tests.prometheus.streams import CLICKS, FORECASTS, HOSTILE, batch, clicks, forecasts, play


def printed(summary):
    console = Console(file=io.StringIO(), width=120)
    print_summary(summary, console)
    return console.file.getvalue()


@pytest.fixture(scope="module")
def summary():
    job = Job(columns=Columns(target="y"), baselines=("old.score",))
    rows = clicks(2000) | {"old.score": np.full(2000, 0.5)}
    task = play(job, [batch(rows, unreadable=[Reject(0, None, "malformed", "")])])
    return summarize(job, task.status())


def test_a_frozen_job_is_not_said_to_have_learnt():
    job, console = Job(columns=Columns("y"), model=Model(learn=False)), Console(record=True)
    print_summary(summarize(job, play(job, [batch(clicks(50))]).status()), console)
    assert "50 predicted, 50 measured" in console.export_text()


def test_the_summary_scores_the_served_predictions():
    rows, task = clicks(500), Task(CLICKS)
    served = task.process(batch(rows).rows).predictions["probability"].to_numpy()
    total = -np.log(np.where(rows["y"], served, 1 - served))[1:].sum()
    summary = summarize(CLICKS, task.status())
    regret = summary["regret"]
    assert (summary["rows"], summary["rejected"]) == (500, 0)
    assert summary["mean_loss"] == pytest.approx(total / 499)
    assert regret["estimate"] + regret["comparator_loss"] == pytest.approx(total)
    assert summary["skill"] == pytest.approx(1 - total / 499 / summary["baselines"]["constant"])


@pytest.mark.parametrize("kind", ["logistic", "hinge"])
def test_accuracy_is_that_of_the_served_classes(kind):
    rows, task = clicks(500), Task(Job(model=Model(kind), columns=Columns(target="y")))
    served = task.process(batch(rows).rows).predictions["prediction"].to_pylist()
    accuracy = summarize(task.job, task.status())["accuracy"]
    assert accuracy == pytest.approx(np.mean(served[1:] == rows["y"][1:]))


def test_the_table_ends_with_the_verdict(summary):
    text = printed(summary)
    assert summary["baselines"]["old.score"] == pytest.approx(np.log(2))
    assert "old.score" in text
    assert "1 malformed" in text
    assert text.splitlines()[-1] == summary["verdict"]
    assert summary["verdict"].startswith("Beats every baseline")


def test_a_run_with_no_labels_is_still_json_and_still_prints():
    summary = summarize(CLICKS, play(CLICKS, [batch({"x": [1.0, 2.0]})]).status())
    assert json.loads(json.dumps(summary, allow_nan=False))["mean_loss"] is None
    assert "No verdict" in printed(summary)


def test_names_cannot_steer_the_terminal():
    task = play(FORECASTS, [batch(forecasts(200, [HOSTILE, "other"]))])
    text = printed(summarize(FORECASTS, task.status()))
    assert r"\n[bold]{{7*7}}\x1b[31m" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("loss", "previous", "examples", "tone", "words"),
    [
        (0.4, 0.9, 999, "good", "20.0% below best constant"),
        (0.499, 0.9, 999, "fair", "Level"),
        (0.4, 0.2, 999, "poor", "100.0% above previous label"),
        (0.4, 0.0, 999, "poor", "makes no error"),
        (0.4, 0.9, 99, "fair", "takes 100 examples, not 99"),
    ],
)
def test_the_verdict_is_against_the_best_baseline(summary, loss, previous, examples, tone, words):
    baselines = {"constant": 0.5, "previous": previous}
    verdict = judge(summary | {"mean_loss": loss, "baselines": baselines, "scored": examples})
    assert verdict.tone == tone
    assert words in verdict.text


def test_an_empty_baseline_is_named_and_is_no_rival():
    job = Job(columns=Columns(target="y"), baselines=("old",))
    task = play(job, [batch(clicks(2000) | {"old": np.full(2000, np.nan)})])
    verdict = summarize(job, task.status())["verdict"]
    assert verdict.startswith("Beats every baseline")
    assert verdict.endswith("empty or a copy of the model: old.")


def test_a_terminal_gets_the_verdict_in_whole_words(summary):
    console = Console(file=io.StringIO(), width=50, force_terminal=True, color_system=None)
    print_summary(summary, console)
    lines = console.file.getvalue().split("\n\n")[-1].splitlines()
    assert max(map(len, lines)) <= 50
    assert " ".join(lines).split() == summary["verdict"].split()


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("mean_loss<=0.6", True),
        ("mean_loss < 1e-3", False),
        ("0.8 < auc", True),
        ("skill>=10%", True),
        ("skill>=90%", False),
        ("rejected==0", False),
        ("regret.per_example<0.1", True),
        ("mean_loss<baselines.old.score", True),
        ("mean_loss>baselines.constant", False),
    ],
)
def test_requirements(summary, text, holds):
    assert (Requirement.parse(text).failure(summary) is None) == holds


def test_a_figure_with_no_value_fails_its_requirement(summary):
    assert "auc has no value" in Requirement.parse("auc>0").failure(summary | {"auc": None})


@pytest.mark.parametrize("text", ["", "auc", "auc=1", "auc>", "auk>1", "1<2", "0<auc<1", "auc>nan"])
def test_a_mistyped_requirement_is_refused(text):
    with pytest.raises(InputError):
        Requirement.parse(text)


def test_an_unknown_baseline_lists_the_known_ones(summary):
    with pytest.raises(InputError, match=r"old\.score"):
        Requirement.parse("mean_loss<baselines.old").failure(summary)
