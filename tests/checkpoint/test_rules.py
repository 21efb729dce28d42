"""Whether learning has changed since `LEARNING_RULES` was last raised.

If this fails and the present number has been released, raise it, or a scorer of one release would
follow a worker of another and diverge in silence. Then record today's answers:
`NUMBA_DISABLE_JIT=1 python -m tests.checkpoint.test_rules > tests/checkpoint/rules.json`.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from ocostream.checkpoint import LEARNING_RULES
from ocostream.stream import Model, Task
from tests.stream.rig import feed, joining, unruly_messages

RECORD = Path(__file__).with_name("rules.json")
JOBS = {
    "clicks": joining("shop", on_timeout=False),
    "trees": replace(joining(wait="10m"), model=Model(trees=True)),
    "intervals": replace(joining(), model=Model("regression", coverage=0.9)),
    "many classes": joining(kind="multiclass"),
    "history": replace(joining(), columns=replace(joining().columns, entities=("shop",))),
}


def last_answers(job):
    predictions = feed(Task(job), unruly_messages(0, 500)).predictions
    numbers = [name for name in ("probability", "upper") if name in predictions.schema.names]
    return predictions[numbers[0]].to_pylist()[-5:]


def test_learning_is_as_recorded_for_these_rules():
    # Interpreted, since each processor's compiled sums round differently, and so change splits.
    command, settings = [sys.executable, "-m", __name__], os.environ | {"NUMBA_DISABLE_JIT": "1"}
    output = subprocess.check_output(command, cwd=RECORD.parents[2], env=settings)
    recorded = json.loads(RECORD.read_text())
    assert json.loads(output) == {name: pytest.approx(recorded[name]) for name in recorded}


if __name__ == "__main__":
    answers = {name: last_answers(job) for name, job in JOBS.items()}
    print(json.dumps({"rules": LEARNING_RULES, **answers}, indent=1))
