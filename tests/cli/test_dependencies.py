"""A dependency that is missing or broken gets one line that names it."""

import subprocess
import sys

import pytest

CONFIG = (
    '[columns]\ntarget = "y"\n[file]\npath = "rows.csv"\nstate = "state"\n[monitor]\nlisten = ""\n'
)
FAULTS = {
    "numba": "sys.modules['numba'] = None",
    "river": "import river.base; del river.base.Classifier",
    "threadpoolctl": "open('threadpoolctl.py', 'w').write('raise ValueError(\"two\\\\nlines\")')",
}


def errors_of(program, fault, folder, *arguments):
    command = [sys.executable, "-c", f"import sys\n{fault}\n{program}", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode != 0
    return done.stderr.splitlines()


def error_of_command(fault, folder, *arguments):
    (folder / "rows.csv").write_text("x,y\n1,0\n2,1\n")
    (folder / "job.toml").write_text(CONFIG)
    [line] = errors_of(
        "from ocostream_connectors.cli import main; main()", fault, folder, *arguments
    )
    assert line.startswith("error: ")
    return line


@pytest.mark.parametrize("package", FAULTS)
@pytest.mark.parametrize(
    "program",
    ["from ocostream import RegretMeter, BoostedClassifier", "from ocostream.stream import Task"],
)
def test_an_import_names_it(package, program, tmp_path):
    assert f"the dependency {package} " in errors_of(program, FAULTS[package], tmp_path)[-1]


@pytest.mark.parametrize("package", FAULTS)
def test_a_backtest_names_it(package, tmp_path):
    line = error_of_command(FAULTS[package], tmp_path, "backtest", "--config", "job.toml")
    assert f"the dependency {package} " in line


@pytest.mark.parametrize("command", ["check", "serve", "inspect"])
def test_a_service_and_its_tools_name_it(command, tmp_path):
    line = error_of_command(FAULTS["river"], tmp_path, command, "job.toml")
    assert "the dependency river " in line


@pytest.mark.parametrize("package", ["lazy_loader", "msgspec", "rich", "typer"])
def test_one_that_the_command_line_itself_needs_is_named(package, tmp_path):
    line = error_of_command(f"sys.modules[{package!r}] = None", tmp_path, "--help")
    assert f"the dependency {package} " in line


def test_a_missing_extra_is_named_with_how_to_get_it(tmp_path):
    line = error_of_command("sys.modules['uvicorn'] = None", tmp_path, "api", "job.toml")
    assert line.endswith('needs uvicorn, which is missing: pip install "ocostream[api]"')


def test_a_name_that_we_lack_is_not_blamed_on_a_dependency(tmp_path):
    line = errors_of("from ocostream import Nothing", "", tmp_path)[-1]
    assert line.startswith("ImportError: cannot import name 'Nothing'")
