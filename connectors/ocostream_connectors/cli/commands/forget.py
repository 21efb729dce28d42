"""`ocostream forget`: erase a key, or the waiting events."""

from __future__ import annotations

from typing import Annotated

from ocostream import stream
from ocostream.errors import InputError
from ocostream_connectors.cli import config as configs
from ocostream_connectors.cli import options as opt
from ocostream_connectors.cli import stored_state, terminal
from ocostream_connectors.cli.options import flag, option


def forget(
    path: opt.ConfigPath,
    key: Annotated[str | None, option("The key to erase.", "VALUE")] = None,
    pending: Annotated[bool, flag("--pending", "Drop all events that wait for labels.")] = False,
    yes: opt.Yes = False,
) -> None:
    """Erase a key, or the waiting events, from a stopped service."""
    if pending == (key is not None):
        raise InputError("say what to forget: either --key VALUE or --pending")
    config = configs.load(path)
    if key is None:
        if not yes:
            terminal.confirm(
                f"drops every event of {config.name!r} that waits for a label, unlearnt"
            )
        dropped = stored_state.of(config).erase(stream.Task.forget_pending)
        print(f"Dropped {dropped:,} events that waited for labels.")
        return
    if config.columns.key is None:
        raise InputError("there is no `key` under [columns], so all rows share one model")
    if not yes:
        terminal.confirm(f"erases the model and pending events of the key {key!r}")
    if not stored_state.of(config).erase(lambda task: task.forget(key)):
        raise InputError(f"there is no model for the key {key!r}; `inspect --json` lists the keys")
    print(f"Erased the model and pending events of the key {key!r}.")
