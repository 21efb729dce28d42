"""Follow every page from top to bottom, in an empty folder, as a reader would."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import types
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer

from ocostream_connectors.cli import toml
from ocostream_connectors.cli.app import app
from ocostream_connectors.cli.config import DEFAULT_API_LISTEN, DEFAULT_LISTEN, Config
from tests.cli.commands import Background, ocostream
from tests.docs import reference
from tests.docs.pages import PAGES, ROOT, blocks, prose
from tests.kafka.broker import free_port

LOCAL_BROKER = "127.0.0.1:9092"
COMMANDS = typer.main.get_command(app).commands

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Reader:
    """Carries out one page's blocks, with our own ports in place of the usual ones."""

    def __init__(self, page, request, monkeypatch, cleanup):
        self.page, self.cleanup, self.monkeypatch = page, cleanup, monkeypatch
        self.request, self.listen = request, f"127.0.0.1:{free_port()}"
        self.api_listen = f"127.0.0.1:{free_port()}"
        self.module = types.ModuleType("__page__")
        monkeypatch.setitem(sys.modules, self.module.__name__, self.module)
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def follow(self, block):
        if not (block.title or block.commands or block.language in ("python", "pycon")):
            return
        code = self.localised(block.code)
        if block.title:
            Path(block.title).write_text(code, encoding="utf-8")
        elif block.language == "python":
            exec(compile("\n" * (block.line - 1) + code, self.page, "exec"), vars(self.module))
        elif block.language == "pycon":
            self.doctest(code, block.line)
        for command in block._replace(code=code).commands:
            self.command(command, block.remark)

    def localised(self, text):
        if LOCAL_BROKER in text or "KAFKA_BROKERS" in re.sub(r"(?m)^#.*", "", text):
            address = self.request.getfixturevalue("broker").address
            self.monkeypatch.setenv("KAFKA_BROKERS", address)
            text = text.replace(LOCAL_BROKER, address)
        return text.replace(DEFAULT_LISTEN, self.listen).replace(
            DEFAULT_API_LISTEN, self.api_listen
        )

    def doctest(self, code, line):
        test = doctest.DocTestParser().get_doctest(code, {}, "", str(self.page), line - 1)
        test.globs = vars(self.module)
        runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        assert not runner.run(test, clear_globs=False).failed

    def command(self, line, remark):
        program, *arguments = shlex.split(os.path.expandvars(line), comments=True)
        expected = int(remark.removeprefix("exits ")) if remark.startswith("exits ") else 0
        if program == "make":
            return
        if program == "export":
            for assignment in arguments:
                self.monkeypatch.setenv(*assignment.split("=", 1))
        elif program == "ocostream" and not {"|", "<", "&&"} & {*arguments}:
            self.ocostream(arguments, remark, expected)
        else:
            shell = ["bash", "-o", "pipefail", "-c", line]
            done = subprocess.run(shell, capture_output=True, text=True, timeout=300)
            assert done.returncode == expected, f"{line}\n{done.stderr}"

    def ocostream(self, arguments, remark, expected):
        if arguments[0] in ("serve", "demo") and "--listen" not in arguments:
            arguments += ["--listen", self.listen]
        if arguments[0] == "api" and "--listen" not in arguments:
            arguments += ["--listen", self.api_listen]
        if arguments[0] == "demo":
            arguments += ["--rate", "0"] + ["--once"] * (remark != "keeps running")
        if remark == "keeps running":
            service = self.cleanup.enter_context(Background(*arguments))
            service.wait_for('"event":"ready"', '"event":"listening"', "Still serving")
            return
        arguments, output = (arguments[:-2], arguments[-1]) if ">" in arguments else (arguments, "")
        result = ocostream(*arguments)
        assert result.status == expected, f"{arguments}\n{result.err}"
        if output:
            Path(output).write_text(self.localised(result.out), encoding="utf-8")


def follow(page, request, monkeypatch, folder):
    monkeypatch.chdir(folder)
    with ExitStack() as cleanup:
        reader = Reader(page, request, monkeypatch, cleanup)
        for block in blocks(page.read_text()):
            if not block.remark.startswith("not run: "):
                reader.follow(block)


@every_page
def test_examples_run(page, request, monkeypatch, tmp_path):
    follow(page, request, monkeypatch, tmp_path)


@every_page
def test_commands_and_options_exist_even_where_they_are_not_run(page):
    text = page.read_text()
    lines = [line for block in blocks(text) for line in block.commands]
    targets = re.findall(r"(?m)^([a-z]+):", (ROOT / "Makefile").read_text())
    for line in lines + re.findall(r"`((?:ocostream|make) [^`]+)`", prose(text)):
        if match := re.match(r"make ([a-z]+)", line):
            assert match[1] in targets, line
        if match := re.search(r"(?:^|\| )ocostream ([a-z]+)([^|#]*)", line):
            known = {name for option in COMMANDS[match[1]].params for name in option.opts}
            assert set(re.findall(r" (--[\w-]+)", match[2])) <= known | {"--help"}, line


@every_page
def test_configs_have_only_known_keys(page):
    for block in blocks(page.read_text()):
        if block.language == "toml":
            toml.check_keys(tomllib.loads(block.code), Config)


@every_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(target.read_text()).lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link


def test_every_page_is_within_reach_of_the_readme():
    listed = (ROOT / "README.md").read_text() + (ROOT / "docs/accuracy.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"{page.name})" not in listed] == []


@every_page
def test_examples_do_without_pandas_which_is_not_installed_with_the_package(page):
    assert "import pandas" not in page.read_text()


@pytest.mark.skipif(not shutil.which("promtool"), reason="it needs Prometheus")
def test_prometheus_accepts_the_tutorials_config(tmp_path):
    [block] = [b for b in blocks((ROOT / "docs/tutorial.md").read_text()) if b.language == "yaml"]
    (tmp_path / block.title).write_text(block.code)
    shutil.copy(ROOT / "deploy/prometheus/alerts.yml", tmp_path)
    subprocess.run(["promtool", "check", "config", block.title], cwd=tmp_path, check=True)


def test_the_manual_names_every_option():
    manual = (ROOT / "docs/cli.md").read_text()
    for name, command in COMMANDS.items():
        assert f"ocostream {name}" in manual
        for option in (o for param in command.params for o in param.opts if o.startswith("--")):
            assert option in manual, f"{name} {option}"


def test_the_manual_names_every_config_key():
    manual = (ROOT / "docs/config.md").read_text()
    for section, keys in toml.sections(Config).items():
        for key in keys:
            assert re.search(rf"`{key}`|[\[.]{key}\]", manual), f"[{section}] {key}"


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.build(), "run `python -m tests.docs.reference`"


def test_the_reference_has_every_name_that_an_example_imports():
    code = "".join(block.code for page in PAGES for block in blocks(page.read_text()))
    imports = re.findall(r"from (ocostream[\w.]*) import (\([^)]+\)|.+)", code)
    assert imports
    for module, names in imports:
        assert module in reference.MODULES
        assert {*re.findall(r"\w+", names)} <= {*reference.names_in(module)}, module
