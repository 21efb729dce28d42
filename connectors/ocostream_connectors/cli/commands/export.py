"""`ocostream export`: save a service's last commit."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from ocostream import stream
from ocostream_connectors import files
from ocostream_connectors.cli import config as configs
from ocostream_connectors.cli import options as opt
from ocostream_connectors.cli import stored_state


def export(
    path: opt.ConfigPath,
    out: Annotated[Path, typer.Argument(metavar="OUT.ckpt", help="The checkpoint to write.")],
) -> None:
    """Save a service's last commit, without disturbing it."""
    config = configs.load(path)
    inputs: list[str | Path] = [path]
    if config.file:
        inputs += [config.file.path, Path(config.file.state or "", files.CHECKPOINT)]
    files.check_outputs(inputs, [out])
    tasks = stored_state.tasks_of(config)
    stream.save_shards(out, tasks)
    print(f"Exported {stored_state.described(tasks.values())} to {out}.")
