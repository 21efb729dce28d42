"""The commands that read or change what a service has stored."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ocostream.errors import InputError
from ocostream_connectors.cli import config as configs
from ocostream_connectors.cli import options as opt
from ocostream_connectors.cli.options import flag, option


def inspect(
    source: opt.ModelSource,
    key: Annotated[str | None, option("Show the model of this key.", "VALUE")] = None,
    top: Annotated[int, option("How many lines to list. Default: 10.", "N", min=0)] = 10,
    as_json: opt.Json = False,
) -> None:
    """Show a model's weights, progress and pending labels."""
    from ocostream_connectors.cli import inspect

    inspect.run(source, key, top, as_json=as_json)


def export(
    config: opt.ConfigPath,
    out: Annotated[Path, typer.Argument(metavar="OUT.ckpt", help="The checkpoint to write.")],
) -> None:
    """Save a service's last commit, without disturbing it."""
    settings = configs.load(config)
    from ocostream_connectors.cli import models

    models.export(settings, out, config)


def restore(
    config: opt.ConfigPath,
    checkpoint: Annotated[Path, typer.Argument(metavar="CKPT", help="Where the models are.")],
    yes: opt.Yes = False,
) -> None:
    """Put a checkpoint's models in a stopped service.

    Its offsets and pending labels stay, so no event is skipped or predicted twice.
    """
    settings = configs.load(config)
    from ocostream_connectors.cli import models

    models.restore(settings, checkpoint, confirmed=yes)


def forget(
    config: opt.ConfigPath,
    key: Annotated[str | None, option("The key to erase.", "VALUE")] = None,
    pending: Annotated[bool, flag("--pending", "Drop all events that wait for labels.")] = False,
    yes: opt.Yes = False,
) -> None:
    """Erase a key, or the waiting events, from a stopped service."""
    if pending == (key is not None):
        raise InputError("say what to forget: either --key VALUE or --pending")
    settings = configs.load(config)
    from ocostream_connectors.cli import models

    if key is None:
        models.forget_pending(settings, confirmed=yes)
    else:
        models.forget(settings, key, confirmed=yes)


def reset(
    config: opt.ConfigPath,
    keep_model: Annotated[bool, flag("--keep-model", "Move only the offsets.")] = False,
    to: Annotated[
        Literal["earliest", "latest"], option("Where to read on from. Default: earliest.")
    ] = "earliest",
    reshard: Annotated[
        bool, flag("--reshard", "Keep the models and offsets, with a shard for each partition.")
    ] = False,
    moved_from: Annotated[
        str | None, option("Keep the state of this job, which read TOPIC until now.", "TOPIC")
    ] = None,
    yes: opt.Yes = False,
) -> None:
    """Erase a stopped Kafka service's state, to start afresh."""
    settings = configs.load(config)
    from ocostream_connectors.cli import topics

    topics.reset(
        settings, to, keep_model=keep_model, reshard=reshard, moved_from=moved_from, confirmed=yes
    )
