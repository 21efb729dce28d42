"""Run `ocostream` as a user does: in this process where that will do, since it is far quicker."""

import contextlib
import functools
import io
import json
import os
import pty
import signal
import subprocess
import sys
import threading
import urllib.request
from typing import NamedTuple

import pytest
import typer

from ocostream_connectors.cli import main

COMMAND = [sys.executable, "-m", "ocostream_connectors.cli"]

# typer reads every command's signature at each call, which takes longer than most commands do.
typer.main.get_command = functools.cache(typer.main.get_command)


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def ocostream(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main([str(argument) for argument in arguments])
    return Result(ended.value.code or 0, *(text.buffer.getvalue().decode() for text in (out, err)))


def succeeds(*arguments):
    result = ocostream(*arguments)
    assert result.status == 0, result.err
    return result


def refusal(*arguments):
    """Return the one line with which a command turns down a user's mistake."""
    result = ocostream(*arguments)
    assert result.status == 2, result
    [line] = [line for line in result.err.splitlines() if not line.startswith("note: ")]
    assert line.startswith("error: ")
    return line


class Background:
    """A command in a process of its own, which has stopped when the block ends."""

    def __init__(self, *arguments):
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env={**os.environ, "PYTHONUNBUFFERED": "1"},
        )
        self.lines = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def wait_for(self, *texts):
        """Return the next line of output that holds one of `texts`."""
        for line in self.process.stdout:
            self.lines.append(line)
            if any(text in line for text in texts):
                return line
        raise AssertionError(f"it ended without saying {texts}:\n{''.join(self.lines)}")

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        self.lines += self.process.stdout.readlines()
        return self.process.wait()


@contextlib.contextmanager
def terminal():
    """Yield a terminal and all that it shows. It is read as it goes, since a full one blocks."""

    def read():
        with contextlib.suppress(OSError), os.fdopen(screen, "rb") as output:
            while chunk := output.read1():  # Linux ends a terminal with an error
                shown.extend(chunk)

    (screen, device), shown = pty.openpty(), bytearray()
    (reader := threading.Thread(target=read)).start()
    try:
        yield device, shown
    finally:
        os.close(device)
        reader.join()


def scrape(url):
    """Return each metric's first value."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=30) as response:
        lines = response.read().decode().splitlines()
    samples = [line.rpartition(" ") for line in reversed(lines) if not line.startswith("#")]
    return {name.partition("{")[0]: float(value) for name, _, value in samples}
