"""Whether learning has changed since `LEARNING_RULES` was last raised.

If this fails and the present number has been released, raise it, or a scorer of one release would
follow a worker of another and diverge in silence. Then record today's answers:
`python -m tests.checkpoint.test_rules`.
"""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from ocostream.checkpoint import LEARNING_RULES
from ocostream.stream import Model, Task
from tests.stream.rig import feed, joining, unruly_messages

RECORD = Path(__file__).with_name("rules.json")
JOBS = {
    "clicks": replace(joining("shop", on_timeout=False), model=Model(trees=True)),
    "intervals": replace(joining(), model=Model("regression", coverage=0.9)),
    "many classes": joining(kind="multiclass"),
}


def last_answers(job):
    predictions = feed(Task(job), unruly_messages(0, 3000)).predictions
    numbers = [name for name in ("probability", "upper") if name in predictions.schema.names]
    return predictions[numbers[0]].to_pylist()[-5:]


@pytest.mark.parametrize("name", JOBS)
def test_learning_is_as_recorded_for_these_rules(name):
    record = json.loads(RECORD.read_text())
    assert record["rules"] == LEARNING_RULES
    assert last_answers(JOBS[name]) == pytest.approx(record[name], rel=1e-4)


if __name__ == "__main__":
    answers = {name: last_answers(job) for name, job in JOBS.items()}
    RECORD.write_text(json.dumps({"rules": LEARNING_RULES, **answers}, indent=1) + "\n")
