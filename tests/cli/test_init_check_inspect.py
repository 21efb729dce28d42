import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import ocostream
from tests.cli.commands import refusal, succeeds


def draft(*arguments):
    text = succeeds("init", *arguments).out
    Path("jobs").mkdir()
    Path("jobs/draft.toml").write_text(text)
    return tomllib.loads(text)


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ocostream_connectors.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "backtest" in done.stdout
    assert "typer" in loaded
    assert not loaded & {"numba", "river", "numpy", "pyarrow", "kafka", "prometheus_client"}


def test_a_draft_runs_as_it_stands_wherever_it_is_saved(clicks):
    columns = draft("clicks.csv", "--target", "clicked")["columns"]
    assert columns == {"target": "clicked", "id": "id"}
    assert "features: price, city" in succeeds("check", "jobs/draft.toml").out
    assert succeeds("backtest", "--config", "jobs/draft.toml", "--json").json()["rows"] == 600


def test_a_draft_keeps_the_dialect_and_leaves_out_a_leak_whatever_it_is_called(clicks):
    leak = 'a "b"\n[kafka] ${HOME} é'
    header, *lines = clicks.read_text().replace(",", ";").replace(".", ",").splitlines()
    header += ';"' + leak.replace('"', '""') + '"'
    lines = [f"{line};{int(line.endswith('yes'))}" for line in lines]
    clicks.write_text("\n".join([header, *lines]), encoding="cp1252")
    config = draft("clicks.csv", "--target", "clicked", "--decimal", ",", "--encoding", "cp1252")
    assert (config["file"]["decimal"], config["file"]["encoding"]) == (",", "cp1252")
    assert "kafka" not in config
    assert "features: price, city\n" in succeeds("check", "jobs/draft.toml").out


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ('"clicked"', '"clickde"', "did you mean 'clicked'"),
        ('"clicked"', '"price"', 'kind = "regression"'),
        ("clicks.csv", "absent.csv", "absent.csv"),
        ("127.0.0.1:0", "nowhere", "nowhere"),
        ("[columns]", '[model]\nkind = "experts"\n[columns]', "600 of 600 rows"),
    ],
)
def test_check_finds_a_mistake_and_writes_nothing(before, after, message, config, tmp_path):
    config.write_text(config.read_text().replace(before, after))
    assert message in refusal("check", config)
    assert {path.name for path in tmp_path.iterdir()} == {"clicks.csv", "job.toml"}


def test_inspect_gives_weights_in_the_users_units(config):
    succeeds("backtest", "--config", config, "--save", "model.ckpt")
    facts = succeeds("inspect", "model.ckpt", "--json").json()
    assert facts["weights"]["price"] == pytest.approx(-0.17, abs=0.06)  # a probit of slope -0.1
    assert facts["weights"]["city=Oslo"] > facts["weights"]["city=New York"]
    assert "city=New York" in succeeds("inspect", "model.ckpt").out


def test_inspect_lists_keys_and_shows_one(config):
    succeeds("backtest", "--config", config, "--key", "city", "--save", "model.ckpt")
    facts = succeeds("inspect", "model.ckpt", "--json").json()
    assert (facts["keys"], facts["examples"]) == (["New York", "Oslo"], 600)
    each = [succeeds("inspect", "model.ckpt", "--json", "--key", k).json() for k in facts["keys"]]
    assert sum(model["examples"] for model in each) == 600
    assert "did you mean 'Oslo'" in refusal("inspect", "model.ckpt", "--key", "Olso")


def test_inspect_opens_a_lone_estimator_and_keeps_its_names_inert():
    model = ocostream.ParameterFreeClassifier()
    for row in range(20):
        model.learn_one({"[red]\x1b[2J": float(row % 2)}, bool(row % 2))
    ocostream.save(model, "model.ckpt")
    shown = succeeds("inspect", "model.ckpt").out
    assert "20 examples" in shown
    assert "[red]\\x1b[2J" in shown


@pytest.mark.parametrize("source", ["absent.ckpt", "clicks.csv", "job.toml", "."])
def test_inspect_refuses_what_holds_no_model(source, config):
    refusal("inspect", source)


def test_inspect_ranks_experts_by_their_share():
    rows = (f"{k % 2},{k % 2 + 0.01},{100 * (k % 7)}\n" for k in range(300))
    Path("forecasts.csv").write_text("y,near,wild\n" + "".join(rows))
    succeeds("backtest", "forecasts.csv", "--target", "y", "--model", "experts", "--save", "e.ckpt")
    heading, *lines = succeeds("inspect", "e.ckpt").out.splitlines()[-3:]
    assert heading.split() == ["expert", "weight"]
    assert [line.split()[0] for line in lines] == ["near", "wild"]
