"""`ocostream restore`: replace a stopped service's models."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from ocostream_connectors.cli import config as configs
from ocostream_connectors.cli import options as opt
from ocostream_connectors.cli import stored_state, terminal


def restore(
    path: opt.ConfigPath,
    checkpoint: Annotated[Path, typer.Argument(metavar="CKPT", help="Where the models are.")],
    yes: opt.Yes = False,
) -> None:
    """Put a checkpoint's models in a stopped service.

    Its offsets and pending labels stay, so no event is skipped or predicted twice.
    """
    config = configs.load(path)
    if not yes:
        terminal.confirm(f"replaces every model of {config.name!r}")
    tasks = stored_state.of(config).restore(checkpoint).values()
    held, pending = stored_state.described(tasks), sum(task.status().pending for task in tasks)
    print(f"Restored {held}. Kept the offsets and {pending:,} pending labels.")
