"""`ocostream produce`: replay a file into a job's topics."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Annotated

from ocostream import stream
from ocostream_connectors import files, kafka
from ocostream_connectors.cli import config as configs
from ocostream_connectors.cli import options as opt
from ocostream_connectors.cli import terminal
from ocostream_connectors.cli.options import option


def produce(
    path: opt.ConfigPath,
    file: opt.DataPath,
    rate: Annotated[float, option("Messages a second. Default: flat out.", "N", min=0)] = 0,
    partitions: Annotated[int | None, option("For the topics it creates.", "N", min=1)] = None,
) -> None:
    """Replay a file into the config's topics.

    It creates them if need be, and sends each label at its own time.
    """
    config = configs.load(path, file={"path": file}, kafka={"partitions": partitions})
    from ocostream_connectors.cli import jobs, progress

    settings, job = config.need_kafka(), config.job
    unsent = 0
    with (
        jobs.open_file(config) as reader,
        progress.shown("Sending", lambda: reader.fraction) as bar,
    ):

        def counted(batches: Iterable[stream.Batch]) -> Iterator[stream.Batch]:
            nonlocal unsent
            for batch in batches:
                unsent += len(batch.unreadable)
                yield batch
                bar.advance(batch.rows.num_rows)

        batches = counted(files.messages(reader, job))
        sent = kafka.produce(job, settings, batches, rate=rate or None)
    terminal.notes(reader.notes)
    if unsent:
        terminal.note(f"{unsent:,} unreadable rows were not sent; `backtest --rejects` lists them")
    topics = settings.topics(job.name)
    labels = f" and {sent.labels:,} labels to {topics.labels}" if job.labels else ""
    print(f"Sent {sent.events:,} events to {topics.events}{labels}.")
