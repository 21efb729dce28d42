"""The commands that check, run and feed a service."""

from typing import Annotated

from ocostream_connectors.cli import config as configs
from ocostream_connectors.cli import logs
from ocostream_connectors.cli import options as opt
from ocostream_connectors.cli.options import flag, option


def check(config: opt.ConfigPath) -> None:
    """Try a config, the first rows and the connection."""
    settings = configs.load(config)
    from ocostream_connectors.cli import check

    check.run(settings)


def serve(
    config: opt.ConfigPath,
    warm_start: opt.WarmStart = None,
    until_idle: Annotated[bool, flag("--until-idle", "Exit once the input is caught up.")] = False,
    listen: Annotated[
        str | None, option("Serve /metrics here, and not at [monitor] listen.", "HOST:PORT")
    ] = None,
    log_format: opt.LogFormat = None,
) -> None:
    """Predict and learn from Kafka or a file, serving /metrics.

    It resumes from stored state. On SIGTERM or Ctrl-C it commits and exits.
    """
    settings = configs.load(config, monitor={"listen": listen})
    from ocostream_connectors.cli import serve

    with logs.of_service(log_format):
        serve.run(settings, warm_start, until_idle=until_idle)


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
    from ocostream_connectors.cli import api

    with logs.of_service(log_format):
        api.run(source, listen)


def produce(
    config: opt.ConfigPath,
    file: opt.DataPath,
    rate: Annotated[float, option("Messages a second. Default: flat out.", "N", min=0)] = 0,
    partitions: Annotated[int | None, option("For the topics it creates.", "N", min=1)] = None,
) -> None:
    """Replay a file into the config's topics.

    It creates them if need be, and sends each label at its own time.
    """
    settings = configs.load(config, file={"path": file}, kafka={"partitions": partitions})
    from ocostream_connectors.cli import topics

    topics.produce(settings, rate or None)
