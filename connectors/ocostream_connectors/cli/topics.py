"""`ocostream produce` and `reset`: the commands that change a job's topics."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal

from ocostream.errors import InputError
from ocostream.stream import Batch
from ocostream_connectors import files, kafka
from ocostream_connectors.cli import jobs, progress, terminal
from ocostream_connectors.cli.config import Config


def produce(config: Config, rate: float | None) -> None:
    settings, job = config.need_kafka(), config.job
    unsent = 0
    with (
        jobs.open_file(config) as reader,
        progress.shown("Sending", lambda: reader.fraction) as bar,
    ):

        def counted(batches: Iterable[Batch]) -> Iterator[Batch]:
            nonlocal unsent
            for batch in batches:
                unsent += len(batch.unreadable)
                yield batch
                bar.advance(batch.rows.num_rows)

        sent = kafka.produce(job, settings, counted(files.messages(reader, job)), rate=rate)
    terminal.notes(reader.notes)
    if unsent:
        terminal.note(f"{unsent:,} unreadable rows were not sent; `backtest --rejects` lists them")
    topics = settings.topics(job.name)
    labels = f" and {sent.labels:,} labels to {topics.labels}" if job.labels else ""
    print(f"Sent {sent.events:,} events to {topics.events}{labels}.")


def reset(
    config: Config,
    to: Literal["earliest", "latest"],
    *,
    keep_model: bool,
    reshard: bool,
    moved_from: str | None,
    confirmed: bool,
) -> None:
    if config.kafka is None and config.file and config.file.state:
        raise InputError(
            "`reset` is for Kafka; to start afresh on a file, name new folders for `state` and "
            "the outputs. Every row is then predicted again, and the old model stays where it is"
        )
    settings, job = config.need_kafka(), config.job
    keep_model = keep_model or reshard or moved_from is not None
    if not (keep_model or confirmed):
        again = ", and has its events predicted again" if to == "earliest" else ""
        terminal.confirm(f"erases the model, meter and pending labels of {job.name!r}{again}")
    shards = kafka.reset(
        job, settings, to=to, keep_model=keep_model, reshard=reshard, moved_from=moved_from
    )
    done = "Kept the stored models and set the offsets" if keep_model else "Erased the state"
    print(f"{done} of {len(shards)} shard{'' if len(shards) == 1 else 's'}.")
