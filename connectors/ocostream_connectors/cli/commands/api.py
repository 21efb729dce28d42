"""`ocostream api`: answer over HTTP, from a checkpoint or from a live job."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Annotated

from ocostream.errors import InputError
from ocostream_connectors.cli import config as configs
from ocostream_connectors.cli import logs, signals, stored_state, terminal
from ocostream_connectors.cli import options as opt
from ocostream_connectors.cli.options import option
from ocostream_connectors.extras import needing_extra

TOKEN_VARIABLE = "OCOSTREAM_API_TOKEN"


def api(
    source: opt.ModelSource,
    listen: Annotated[
        str, option(f"Default: {configs.DEFAULT_API_LISTEN}.", "HOST:PORT")
    ] = configs.DEFAULT_API_LISTEN,
    log_format: opt.LogFormat = None,
) -> None:
    """Answer over HTTP, from a checkpoint or a live job.

    POST an event to /predict. If OCOSTREAM_API_TOKEN is set, requests need it as a bearer token.
    """
    from ocostream_connectors.files.service.following import CheckpointFollower
    from ocostream_connectors.prometheus import parse_listen

    host, port = parse_listen(listen)
    token = os.environ.get(TOKEN_VARIABLE)
    if token is not None and not (token := token.strip()):  # a secret that failed to arrive
        raise InputError(f"{TOKEN_VARIABLE} is set and empty: give it a token, or unset it")
    with needing_extra("api", "`ocostream api`"):
        from ocostream_connectors import http

    with logs.of_service(log_format), ExitStack() as stack:
        terminal.explain_compiles()
        if source.suffix.lower() == ".toml":
            config = configs.load(source)
            name, models = config.name, stack.enter_context(stored_state.of(config).follow())
        else:
            follower = CheckpointFollower(stored_state.checkpoint_in(source))
            name, models = follower.name, stack.enter_context(follower)
        # Once it has stopped, uvicorn raises the signal again for the handler that it replaced.
        with signals.stop_request():
            http.serve(name, models, host, port, token)
