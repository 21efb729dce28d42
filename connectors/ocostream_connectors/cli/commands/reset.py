"""`ocostream reset`: move a stopped job's offsets, and erase its state unless told to keep it."""

from __future__ import annotations

from typing import Annotated, Literal

from ocostream.errors import InputError
from ocostream_connectors import kafka
from ocostream_connectors.cli import config as configs
from ocostream_connectors.cli import options as opt
from ocostream_connectors.cli import terminal
from ocostream_connectors.cli.options import flag, option


def reset(
    path: opt.ConfigPath,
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
    config = configs.load(path)
    if config.kafka is None and config.file and config.file.state:
        raise InputError(
            "`reset` is for Kafka; to start afresh on a file, name new folders for `state` and "
            "the outputs. Every row is then predicted again, and the old model stays where it is"
        )
    settings, job = config.need_kafka(), config.job
    keep_model = keep_model or reshard or moved_from is not None
    if not (keep_model or yes):
        again = ", and has its events predicted again" if to == "earliest" else ""
        terminal.confirm(f"erases the model, meter and pending labels of {job.name!r}{again}")
    shards = kafka.reset(
        job, settings, to=to, keep_model=keep_model, reshard=reshard, moved_from=moved_from
    )
    done = "Kept the stored models and set the offsets" if keep_model else "Erased the state"
    print(f"{done} of {len(shards)} shard{'' if len(shards) == 1 else 's'}.")
