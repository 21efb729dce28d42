"""A program that was written against a release keeps working."""

import functools
import importlib
import json
import re

import numpy as np
import pytest

from ocostream import ParameterFreeClassifier
from ocostream.estimators import LEARN, PREDICT, Fleet, Steps
from ocostream.features import encode
from tests.docs.test_pages import follow
from tests.released import interface

RELEASES = sorted(path.parent for path in interface.FOLDER.glob("*/names.json"))
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
# Helpers of the refusal of stored state, which were neither exported nor in the manual.
NOT_OFFERED = {f"ocostream.stream:Job.{n}" for n in ("identity", "difference_from", "fingerprint")}


def accepts_every_call(now, then):
    (in_order, by_name), (was_in_order, was_by_name) = ([s.split() for s in p] for p in (now, then))
    names = [name.rstrip("=") for name in in_order + by_name]
    old = was_in_order + was_by_name
    return (
        names[: len(was_in_order)] == [name.rstrip("=") for name in was_in_order]
        and len(in_order) >= len(was_in_order)
        and all(name.rstrip("=") in names for name in old)
        and all(name.endswith("=") or name in old for name in in_order + by_name)
    )


def faults(release):
    for path, then in json.loads((release / "names.json").read_text()).items():
        module, _, names = path.partition(":")
        try:
            value = functools.reduce(getattr, names.split("."), importlib.import_module(module))
        except AttributeError:
            if path not in NOT_OFFERED:
                yield f"{path} is gone"
            continue
        if then and not accepts_every_call(now := interface.parameters(value), then):
            yield f"{path} took {then}, and now takes {now}"


@every_release
def test_exported_names_take_the_same_arguments(release):
    assert list(faults(release)) == []


@every_release
def test_flags_config_keys_and_metrics_are_all_there(release):
    assert set((release / "words.txt").read_text().splitlines()) <= set(interface.words())


def has_changed(page):
    """A page whose examples are still today's is run by `tests/docs`."""
    root = interface.FOLDER.parents[1]
    today = root / ("" if page.name == "README.md" else "docs") / page.name
    return not today.exists() or "\n".join(interface.examples(today)) != page.read_text()


@pytest.mark.parametrize(
    "page",
    list(filter(has_changed, sorted(interface.FOLDER.glob("*/manual/*.md")))),
    ids=lambda page: f"{page.parents[1].name}/{page.name}",
)
def test_the_manuals_examples_run(page, request, monkeypatch, tmp_path):
    # Today's manual runs on the same broker, so the jobs and their topics get names of their own.
    copy, release = tmp_path / page.name, page.parents[1].name
    copy.write_text(re.sub(r'(?m)^(name|events) = "', rf"\g<0>{release}-", page.read_text()))
    follow(copy, request, monkeypatch, tmp_path)


def test_a_fleet_runs_copies_of_its_prototype():
    rows, labels = [{"x": float(n % 7)} for n in range(30)], np.arange(30) % 7 > 2
    fleet, encoded = Fleet(ParameterFreeClassifier()), encode(rows)
    fleet.lexicon.note(encoded)
    models, actions = np.full(30, fleet.add()), np.full(30, PREDICT | LEARN)
    served = np.empty((30, fleet.served_width))
    fleet.run(encoded.rows, Steps(np.arange(30), models, actions), labels, np.ones(30), served)
    alone = ParameterFreeClassifier()
    assert served[:, 0].tolist() == alone.predict_learn_many(rows, labels).tolist()
    assert fleet.estimator(fleet.add(fleet.model_state(0))).weights == alone.weights
