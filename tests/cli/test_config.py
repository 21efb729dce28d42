import contextlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocostream.errors import InputError
from ocostream_connectors.cli import toml
from ocostream_connectors.cli.config import Config, load

COLUMNS = '[columns]\ntarget = "y"\n'
KAFKA = COLUMNS + '[kafka]\nbrokers = "${BROKERS}"\nevents = "in"\n'


def read(text, **options):
    path = Path("job.toml")
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(path, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[columns]\ntraget = "y"', "unknown key `traget` under [columns]; did you mean 'target'?"),
        ('[Columns]\ntarget = "y"', "unknown section [Columns]; did you mean 'columns'?"),
        (COLUMNS + "[model]\nlr = 0.1", "the choices are kind, loss"),
        (COLUMNS + "window = 5", "`window` under [columns] belongs under [monitor]"),
        (COLUMNS + 'name = "x"', "belongs above the first section"),
        (COLUMNS + '[kafka.security]\npasword = "x"', "did you mean 'password'?"),
        ("", "section [columns] is missing"),
        ("[columns]", "`target` under [columns] is missing"),
        ("[columns]\ntarget = 1", "`target` under [columns] must be text in quotes"),
        ('columns = "y"', "`columns` must be a section"),
        (COLUMNS + 'ignore = "a"', 'must be a list, such as ["a", "b"]'),
        (COLUMNS + "ignore = [1]", "`ignore` under [columns] must be text in quotes"),
        (COLUMNS + '[model]\nkind = "logit"', "is one of experts, hinge, logistic, multiclass"),
        (COLUMNS + "[model]\nradius = 1", "[model]: a logistic model has no setting `radius`"),
        (COLUMNS + '[labels]\n[kafka]\nbrokers = "b:1"\nevents = "e"', "[labels] needs `id`"),
        ("[columns]\ntarget = y", "line 2, column 10): text goes in straight quotes"),
        ("[columns]\ntarget = “y”", "text goes in straight quotes"),
        (COLUMNS + '[file]\npath = "C:\\data\\x.csv"', "write a path with /"),
        ('name =\xa0"x"', "non-breaking spaces"),
        ('name = ""\n' + COLUMNS, "`name` cannot be empty"),
        (COLUMNS.encode("utf-16"), "not UTF-8"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * 2_000_000, "over 1 MB", id="long"),
        (KAFKA, "`brokers` under [kafka] needs the environment variable BROKERS"),
    ],
)
def test_a_mistake_is_named_in_one_line(text, message):
    with pytest.raises(InputError) as refused:
        read(text)
    assert message in str(refused.value)
    assert str(refused.value).startswith("job.toml: ")
    assert "\n" not in str(refused.value)


def test_a_file_saved_on_windows_reads_the_same():
    assert read(COLUMNS.replace("\n", "\r\n").encode("utf-8-sig")) == read(COLUMNS)


def test_the_environment_fills_text_and_numbers(monkeypatch):
    monkeypatch.setenv("BROKERS", "a:1,b:2")
    monkeypatch.setenv("WINDOW", "64")
    config = read('name = "${JOB:-ads}"\n' + KAFKA + '[monitor]\nwindow = "${WINDOW}"')
    assert (config.name, config.job.window, config.kafka.addresses) == ("ads", 64, ["a:1", "b:2"])


def test_a_value_from_the_environment_is_taken_as_it_is(monkeypatch):
    monkeypatch.setenv("TARGET", '"\n${OTHER}')
    config = read('[columns]\ntarget = "${TARGET}"\nid = "$${HOME}"')
    assert (config.columns.target, config.columns.id) == ('"\n${OTHER}', "${HOME}")


def test_a_backtest_needs_none_of_the_brokers_variables():
    assert read(KAFKA, offline=True).kafka is None


@pytest.mark.parametrize(
    "security",
    ['password = "hunter2"', 'password = ["hunter2"]', "password = hunter2", 'pasword = "hunter2"'],
)
def test_no_message_shows_a_secret(security, monkeypatch):
    monkeypatch.setenv("BROKERS", "a:1")
    with pytest.raises(InputError) as refused:
        read(f"{KAFKA}[kafka.security]\n{security}")
    assert "hunter2" not in str(refused.value)


def test_paths_are_taken_from_the_configs_folder_and_options_from_here(tmp_path):
    path = tmp_path / "jobs" / "job.toml"
    path.parent.mkdir()
    path.write_text(COLUMNS + '[file]\npath = "a.csv"\nstate = "state/"\nrejects = "r.csv"')
    assert Path(load(path).file.rejects) == path.parent / "r.csv"
    assert Path(load(path).file.state) == path.parent / "state"
    assert load(path, file={"path": "b.csv"}).file.path == "b.csv"


def test_options_replace_values_and_extend_lists():
    config = read(COLUMNS + 'ignore = ["a"]', columns={"target": "z", "ignore": ["b"], "id": None})
    assert (config.columns.target, config.columns.ignore) == ("z", ("a", "b"))


PLACES = [(section, key) for section, keys in toml.sections(Config).items() for key in keys]
VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=3,
)


@given(st.dictionaries(st.sampled_from(PLACES), VALUES, min_size=1, max_size=1))
def test_any_value_under_any_key_is_taken_or_refused_plainly(changes):
    table = {"columns": {"target": "y", "id": "id"}, "file": {"path": "a.csv"}}
    table["kafka"] = {"brokers": "a:1", "events": "in"}
    [((section, key), value)] = changes.items()
    inner = table
    for name in filter(None, section.split(".")):
        inner = inner.setdefault(name, {})
    inner[key] = value
    with contextlib.suppress(InputError):
        toml.check_keys(table, Config)
        assert isinstance(toml.convert(table, Config), Config)
