"""Settle what a config leaves to the data."""

from __future__ import annotations

import msgspec

from ocostream.stream import Job, Model
from ocostream_connectors import files
from ocostream_connectors.cli.config import Config

KIND_IS_MISSING = 'the target is a quantity: for `serve`, set kind = "regression" under [model]'


def open_file(config: Config) -> files.Reader:
    return files.Reader.for_job(config.need_file(), config.job)


def job_for(config: Config, reader: files.Reader) -> Job:
    """Return the config's job. Without [model], the file's target decides the kind."""
    if config.model is not None:
        return config.job
    return msgspec.structs.replace(config.job, model=Model(kind=files.guess_kind(reader)))
