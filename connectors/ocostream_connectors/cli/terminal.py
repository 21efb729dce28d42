"""What people see while a command runs. It all goes to standard error; results go to output."""

from __future__ import annotations

import functools
import logging
import sys
from collections.abc import Iterable
from typing import Any

import msgspec
import typer
from rich.console import Console
from rich.text import Text

from ocostream.errors import InputError
from ocostream_connectors import files
from ocostream_connectors.report.wording import printable

USER_FAULT, OTHER_FAULT = 2, 1  # exit statuses

# Without markup, a column called [red] stays text.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

COMPILING = "Compiling what this run needs. It can take a minute, and is cached for later runs."


def say(label: str, message: str, style: str, console: Console = err) -> None:
    console.print(Text.assemble((f"{label}: ", style), printable(message)), soft_wrap=True)


def note(message: str) -> None:
    say("note", message, "bold yellow")


def notes(messages: Iterable[str]) -> None:
    for message in messages:
        note(message)


def error(message: str) -> None:
    say("error", message, "bold red")


def show_rejects(rejections: files.Rejections, *, listed: bool) -> None:
    for example in rejections.examples:
        say("rejected", example, "bold yellow")
    if (more := rejections.total - len(rejections.examples)) > 0:
        hint = "" if listed else "; --rejects OUT.csv lists them all"
        say("rejected", f"{more:,} more{hint}", "bold yellow")


def print_json(value: Any) -> None:
    print(msgspec.json.format(msgspec.json.encode(value, enc_hook=float)).decode())


@functools.cache
def explain_compiles() -> None:
    """Say once why the first run on a machine is slow."""
    from ocostream.compiler.jit import announce_compiles

    announce_compiles(functools.cache(lambda: logging.getLogger(__name__).warning(COMPILING)))


def confirm(action: str) -> None:
    """Ask before doing what cannot be undone. With no terminal to ask on, refuse."""
    if not sys.stdin.isatty():
        raise InputError(f"this {action}; add --yes to go ahead")
    typer.confirm(f"This {action}. Go ahead?", abort=True, err=True)
