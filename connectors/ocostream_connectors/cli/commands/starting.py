"""The commands that try a model out and draft its config."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ocostream.errors import InputError
from ocostream_connectors.cli import config as configs
from ocostream_connectors.cli import options as opt
from ocostream_connectors.cli import terminal, toml
from ocostream_connectors.cli.options import flag, option


def demo(
    listen: Annotated[
        str, option(f"Where to serve /metrics. Default: {configs.DEFAULT_LISTEN}.", "HOST:PORT")
    ] = configs.DEFAULT_LISTEN,
    once: Annotated[bool, flag("--once", "Exit at the end of the stream.")] = False,
    rate: Annotated[
        float, option("Events a second; 0 is flat out. Default: 5000.", "N", min=0)
    ] = 5000,
    export: Annotated[
        Path | None, option("Only write it: .csv, .jsonl or .parquet.", "FILE")
    ] = None,
) -> None:
    """Run the whole service on a bundled real stream."""
    from ocostream_connectors.cli import demo

    if export:
        demo.export(export)
    else:
        demo.run(listen, once=once, rate=rate)


def backtest(
    file: Annotated[str | None, typer.Argument(metavar="FILE", help=opt.DATA)] = None,
    target: opt.Target = None,
    config: Annotated[
        Path | None, option("Take settings from a config. Options override it.", "C.toml")
    ] = None,
    kind: opt.Kind = None,
    loss: Annotated[
        Literal["squared", "absolute", "quantile", "percentage", "log"] | None,
        option("What a regression or experts minimise. Default: squared.", None),
    ] = None,
    quantile: Annotated[
        float | None, option("The level to predict, as 0.9, under the quantile loss.", "LEVEL")
    ] = None,
    trees: Annotated[
        bool | None, option("Add boosted trees to the linear model.", None, "--trees/--no-trees")
    ] = None,
    coverage: Annotated[
        float | None, option("Give intervals that hold this share of labels, as 0.9.", "SHARE")
    ] = None,
    threshold: Annotated[
        float | None, option("The probability from which to answer true. Default: 0.5.", "P")
    ] = None,
    negative_rate: Annotated[
        float | None, option("The share of negatives that the file kept.", "SHARE")
    ] = None,
    positive: opt.Positive = None,
    ignore: opt.Ignore = None,
    categorical: opt.Categorical = None,
    numeric: opt.Numeric = None,
    missing: opt.Missing = None,
    date_format: opt.DateFormat = None,
    text: opt.Text = None,
    calendar: opt.Calendar = None,
    root: opt.Root = None,
    id: Annotated[str | None, option("A column to copy to the predictions.", "COL")] = None,
    key: Annotated[str | None, option("Learn a model for each of its values.", "COL")] = None,
    weight: Annotated[str | None, option("How much each row counts.", "COL")] = None,
    baseline: Annotated[
        list[str] | None, option("Another model's predictions, to compare. Repeatable.", "COL")
    ] = None,
    warm_start: opt.WarmStart = None,
    predictions: Annotated[
        Path | None, option("Write predictions: .parquet, .csv or .jsonl.", "OUT")
    ] = None,
    rejects: Annotated[Path | None, option("Write each rejected row's reason.", "OUT")] = None,
    report: Annotated[Path | None, option("Write a one-page report.", "OUT.html")] = None,
    save: Annotated[Path | None, option("Write a checkpoint of the model.", "CKPT")] = None,
    require: Annotated[
        list[str] | None, option("Exit 1 unless it holds, as 'mean_loss<0.3'. Repeatable.", "TEST")
    ] = None,
    as_json: opt.Json = False,
    format: opt.Format = None,
    delimiter: opt.Delimiter = None,
    encoding: opt.Encoding = None,
    decimal: opt.Decimal = None,
    thousands: opt.Thousands = None,
    skip: opt.Skip = None,
    quoting: opt.Quoting = None,
    short_rows: opt.ShortRows = None,
) -> None:
    """Score a model on a file.

    Each row is predicted before it is learnt. Give FILE and --target, or --config.
    """
    if file and file.lower().endswith(".toml"):
        raise InputError(f"FILE is the data; to run a config, write --config {file}")
    if config is None and (file is None or target is None):
        raise InputError("give a FILE and --target COL, or --config C.toml")
    settings = configs.load(
        config,
        offline=True,
        model={"kind": kind},
        columns=opt.columns_section(target, positive, ignore, categorical)
        | {"numeric": numeric, "missing": missing, "date_format": date_format}
        | {"text": text, "calendar": calendar, "root": root}
        | {"id": id, "key": key, "weight": weight},
        file=opt.file_section(
            file, format, delimiter, encoding, decimal, thousands, skip, quoting, short_rows
        ),
        monitor={"baselines": baseline},
    )
    from ocostream_connectors.cli import backtest

    outputs = backtest.Outputs(predictions, rejects, report, save)
    loss = loss or (None if quantile is None else "quantile")
    tests = require or []
    model = {"loss": loss, "quantile": quantile, "trees": trees, "coverage": coverage}
    model |= {"threshold": threshold, "negative_rate": negative_rate}
    if not backtest.run(settings, config, warm_start, outputs, tests, model=model, as_json=as_json):
        raise typer.Exit(terminal.OTHER_FAULT)


def init(
    target: Annotated[str, option("The column to predict.", "COL")],
    file: Annotated[str | None, typer.Argument(metavar="FILE", help=opt.DATA)] = None,
    topic: Annotated[str | None, option("Read this topic's first messages.", "NAME")] = None,
    labels: Annotated[str | None, option("The topic of late labels.", "NAME")] = None,
    brokers: Annotated[str | None, option("Where Kafka is.", "HOST:PORT")] = None,
    registry: Annotated[str | None, option("The schema registry, for Avro.", "URL")] = None,
    descriptors: Annotated[str | None, option("A descriptor set, for Protobuf.", "FILE")] = None,
    message: Annotated[str | None, option("The events' Protobuf type.", "NAME")] = None,
    config: Annotated[
        Path | None, option("Take [kafka] from a config, with its security.", "C.toml")
    ] = None,
    id: Annotated[str | None, option("The column that names an event.", "COL")] = None,
    kind: opt.Kind = None,
    positive: opt.Positive = None,
    ignore: opt.Ignore = None,
    categorical: opt.Categorical = None,
    numeric: opt.Numeric = None,
    missing: opt.Missing = None,
    date_format: opt.DateFormat = None,
    text: opt.Text = None,
    calendar: opt.Calendar = None,
    root: opt.Root = None,
    format: opt.Format = None,
    delimiter: opt.Delimiter = None,
    encoding: opt.Encoding = None,
    decimal: opt.Decimal = None,
    thousands: opt.Thousands = None,
    skip: opt.Skip = None,
    quoting: opt.Quoting = None,
    short_rows: opt.ShortRows = None,
) -> None:
    """Print a config for a file or a topic, with the columns' roles guessed.

    Give FILE, or --brokers and --topic.
    """
    kafka = {"brokers": brokers, "events": topic, "labels": labels}
    kafka |= {"descriptors": descriptors, "message": message, "format": descriptors and "protobuf"}
    if bool(file) == bool(config or (brokers and topic)) or (file and any(kafka.values())):
        raise InputError("give either a FILE, or --brokers HOST:PORT and --topic NAME")
    dialect = opt.file_section(
        file, format, delimiter, encoding, decimal, thousands, skip, quoting, short_rows
    )
    if not file and any(dialect.values()):
        raise InputError("--format, --delimiter and the like are for a FILE, and not for a topic")
    settings = configs.load(
        config,
        only="kafka",
        model={"kind": kind},
        columns=opt.columns_section(target, positive, ignore, categorical)
        | {"numeric": numeric, "missing": missing, "date_format": date_format}
        | {"text": text, "calendar": calendar, "root": root, "id": id},
        file=dialect,
        kafka={} if file else kafka | {"registry": registry and {"url": registry}},
    )
    from ocostream_connectors.cli import init

    if file:
        draft = init.draft_for_file(settings)
    else:
        written = toml.read_table(config).get("kafka", {}) if config else {}
        given = {key for key, value in kafka.items() if value}
        draft = init.draft_for_topic(settings, {k: written[k] for k in written.keys() - given})
    sys.stdout.buffer.write(draft.encode())  # TOML is UTF-8 in any locale
