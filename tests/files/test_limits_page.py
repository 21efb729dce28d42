import pkgutil
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"
CONSTANTS = {
    "A line of a file": "ocostream_connectors.files.inputs:MAX_LINE",
    "Columns in a file": "ocostream.schema.paths:MAX_COLUMNS",
    "A column's name": "ocostream.schema.paths:MAX_NAME",
    "The names of all": "ocostream.schema.paths:MAX_NAMES",
    "Nesting in": "ocostream.schema.paths:MAX_DEPTH",
    "Items in a list": "ocostream.schema.derived:MAX_LIST_ITEMS",
    "A value under `text`": "ocostream.schema.words:MAX_TEXT_BYTES",
    "A cross of": "ocostream.schema.derived:MAX_CROSS_SIZE",
    "Columns in a cross": "ocostream.schema.columns:MAX_CROSSED_COLUMNS",
    "A config file": "ocostream_connectors.cli.toml:MAX_LENGTH",
    "A Kafka message": "ocostream_connectors.kafka.formats.base:MAX_MESSAGE_BYTES",
    "An Arrow message": "ocostream_connectors.kafka.formats.unpacking:MAX_UNPACKED_BYTES",
    "Rows in an Arrow": "ocostream_connectors.kafka.formats.unpacking:MAX_ROWS",
    "Columns in a message": "ocostream.schema.paths:MAX_COLUMNS",
    "An id, a key": "ocostream.stream.roles:MAX_ECHOED_BYTES",
    "An HTTP request's body": "ocostream_connectors.http.limits:MAX_BODY_BYTES",
    "Events in an HTTP": "ocostream_connectors.http.limits:MAX_EVENTS",
    "Time to send": "ocostream_connectors.http.limits:BODY_SECONDS",
    "Features in a model": "ocostream.estimators.linear:MAX_FEATURES",
    "Experts in": "ocostream.models.experts:MAX_EXPERTS",
    "Classes": "ocostream.models.targets:MAX_CLASSES",
    "Columns that trees": "ocostream.models.trees.columns:MAX_COLUMNS",
    "Rows that trees": "ocostream.models.trees.window:WINDOW",
    "Keys in": "ocostream.stream.job:MAX_KEYS",
    "Memory for": "ocostream.stream.job:MAX_MEGABYTES",
    "Events waiting": "ocostream.stream.job:MAX_PENDING",
    "`window`": "ocostream.meter.monitor:LONGEST_WINDOW",
    "A label or a weight": "ocostream.core.limits:LARGEST_INPUT",
    "Features or experts named": "ocostream_connectors.prometheus.metrics:MAX_NAMES",
    "Rounds in": "ocostream.games:MOST_ROUNDS",
}


@pytest.mark.parametrize(("what", "constant"), CONSTANTS.items())
def test_the_page_states_the_limit_in_force(what, constant):
    [row] = [line for line in PAGE.read_text().splitlines() if line.startswith(f"| {what}")]
    assert row.split("|")[2].split()[0] == f"{pkgutil.resolve_name(constant):,}"
