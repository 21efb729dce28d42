"""`ocostream api`: answer over HTTP, from a checkpoint or from a live job."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ocostream.errors import InputError
from ocostream_connectors import kafka
from ocostream_connectors.cli import config as configs
from ocostream_connectors.cli import signals, terminal
from ocostream_connectors.extras import needing_extra
from ocostream_connectors.files.service.following import CheckpointFollower
from ocostream_connectors.files.service.serving import CHECKPOINT, refuse_anothers
from ocostream_connectors.prometheus import parse_listen

if TYPE_CHECKING:
    from ocostream_connectors.http import Models

TOKEN_VARIABLE = "OCOSTREAM_API_TOKEN"


def run(source: Path, listen: str) -> None:
    host, port = parse_listen(listen)
    token = os.environ.get(TOKEN_VARIABLE)
    if token is not None and not (token := token.strip()):  # a secret that failed to arrive
        raise InputError(f"{TOKEN_VARIABLE} is set and empty: give it a token, or unset it")
    with needing_extra("api", "`ocostream api`"):
        from ocostream_connectors import http

    terminal.explain_compiles()
    name, follower = _follower(source)
    # Once it has stopped, uvicorn raises the signal again for the handler that it replaced.
    with follower as models, signals.stop_request():
        http.serve(name, models, host, port, token)


def _follower(source: Path) -> tuple[str, AbstractContextManager[Models]]:
    if source.suffix.lower() != ".toml":
        follower = CheckpointFollower(source / CHECKPOINT if source.is_dir() else source)
        return follower.name, follower
    config = configs.load(source)
    if config.kafka:
        from ocostream_connectors.kafka.admin import live_replicas  # a file needs no Kafka client

        next(live_replicas(config.job, config.kafka), None)  # refuse another job's state at once
        return config.name, kafka.Follower(config.job, config.kafka)
    if not (config.file and config.file.state):
        raise InputError("there is no model to follow: add [kafka], or `state` under [file]")
    path = Path(config.file.state, CHECKPOINT)
    check = partial(refuse_anothers, config.job, config.file)
    return config.name, CheckpointFollower(path, must_exist=False, check=check)
