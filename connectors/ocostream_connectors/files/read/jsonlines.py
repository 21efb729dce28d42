"""JSON Lines: one object a line."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ocostream.errors import InputError
from ocostream.schema.batch import cells
from ocostream.schema.messages.decoder import Decoder
from ocostream.schema.rejects import DELETE_REASON, Reject
from ocostream_connectors.files.read.column_names import ColumnNames, FileRows
from ocostream_connectors.files.read.inputs import ENCODING_ADVICE, Text, is_decoded

_BLOCK = 2**21
_ONE_A_LINE = (
    "JSON Lines has one whole object on each line (`jq -c '.[]'` converts an array, "
    "but rounds long ids before jq 1.7)"
)


def read_json_lines(text: Text, names: ColumnNames) -> Iterator[FileRows]:
    decoder, started = Decoder(names.selector), False
    while not text.at_end:
        first = text.next_line
        block = enumerate(text.read(_BLOCK).split("\n"), first)
        filled = {number: line for number, line in block if line.strip()}
        lines, numbers = list(filled.values()), np.array(list(filled), np.int64)
        for rows, sources, found, _ in decoder.decode(lines):
            rejects = [_placed(reject, lines[reject.row], numbers[reject.row]) for reject in found]
            faults = [reject for reject in rejects if reject.reason != DELETE_REASON]
            if faults and not (started or len(sources)):
                raise InputError(f"line {faults[0].row}: {faults[0].detail}")
            started = started or bool(len(sources))
            columns = names.select(dict(zip(rows.schema.names, rows.columns, strict=True)))
            # As text, because a file of predictions has one type for each column.
            for name in columns.keys() & {names.selector.columns.id, names.selector.columns.key}:
                columns[name] = cells.as_exact_text(columns[name])
            yield FileRows(columns, numbers[sources], rejects)


def _placed(reject: Reject, line: str, number: int) -> Reject:
    if not is_decoded(line):
        detail = f"the line cannot be read; {ENCODING_ADVICE}"
        return Reject(int(number), None, "bad_encoding", detail)
    advice = f"; {_ONE_A_LINE}" if reject.detail.startswith("it is not") else ""
    return reject._replace(row=int(number), detail=reject.detail + advice)
