"""`ocostream forget`: erase a key, an entity, or the waiting events."""

from __future__ import annotations

import functools
from typing import Annotated

from ocostream import stream
from ocostream.errors import InputError
from ocostream_connectors import files
from ocostream_connectors.cli import config as configs
from ocostream_connectors.cli import options as opt
from ocostream_connectors.cli import stored_state, terminal
from ocostream_connectors.cli.options import flag, option


def forget(
    source: opt.ModelSource,
    key: Annotated[list[str] | None, option("The key to erase.", "VALUE")] = None,
    entity: Annotated[list[str] | None, option("The entity to erase.", "COLUMN=VALUE")] = None,
    pending: Annotated[bool, flag("--pending", "Drop all events that wait for labels.")] = False,
    yes: opt.Yes = False,
) -> None:
    """Erase a key, an entity or the waiting events, from a stopped service or a checkpoint."""
    # As lists, or a repeated option would erase only its last value, and seem to erase all.
    if len(key or ()) + len(entity or ()) + pending != 1:
        raise InputError(
            "say one thing to forget: either --key VALUE, --entity COLUMN=VALUE or --pending"
        )
    if source.suffix.lower() == ".toml":
        config = configs.load(source)
        if key and config.columns.key is None:
            raise InputError("there is no `key` under [columns], so all rows share one model")
        name, erase = config.name, stored_state.of(config).erase
    else:
        path = stored_state.checkpoint_in(source)
        name, erase = str(path), functools.partial(files.erase_in_checkpoint, path)

    def confirm(effect: str) -> None:
        if not yes:
            terminal.confirm(effect)

    if key:
        what = f"the model and pending events of the key {key[0]!r}"
        confirm(f"erases {what}")
        if not erase(lambda task: task.forget(key[0])):
            raise InputError(
                f"there is no model for the key {key[0]!r}; `inspect --json` lists the keys"
            )
        print(f"Erased {what}.")
    elif entity:
        column, _, value = entity[0].partition("=")
        if not (column and value):
            raise InputError("--entity takes a column and one of its values, as in card=c17")
        what = f"the history and pending events of {column} {value!r}"
        confirm(f"erases {what}")
        if not erase(lambda task: task.forget_entity(column, value)):
            raise InputError(f"nothing is stored about {column} {value!r}; spell it as events do")
        print(f"Erased {what}.")
    else:
        confirm(f"drops every event of {name!r} that waits for a label, unlearnt")
        print(f"Dropped {erase(stream.Task.forget_pending):,} events that waited for labels.")
