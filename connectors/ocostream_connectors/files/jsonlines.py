"""JSON Lines: one flat object a line."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ocostream.errors import InputError
from ocostream.features.buffers import to_arrow
from ocostream.stream.results import Reject
from ocostream_connectors.files.column_types import ColumnTypes, Kind
from ocostream_connectors.files.inputs import ENCODING_ADVICE, Text, is_decoded
from ocostream_connectors.files.layout import Block, Layout, check_width
from ocostream_connectors.files.limits import BATCH_CELLS, MAX_NESTING

Record = dict[str, Any]

_BLOCK = 2**21
_STRINGS = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_ONE_A_LINE = "JSON Lines has one whole object on each line (`jq -c '.[]'` converts an array)"
_decode = msgspec.json.Decoder(dict).decode


class JsonLines:
    """The blocks of one file."""

    def __init__(self, text: Text, layout: Layout, types: ColumnTypes) -> None:
        self._text, self._layout, self._types = text, layout, types
        self._nested: set[str] = set()

    def __iter__(self) -> Iterator[Block]:
        started = False
        while True:
            first = self._text.next_line
            if not (text := self._text.read(_BLOCK)):
                return
            for block in self._blocks(text, first):
                if not started and block.rejects and not len(block.lines):
                    line, _, _, detail = block.rejects[0]
                    raise InputError(f"line {line}: {detail}")
                started = started or bool(len(block.lines))
                yield block

    def _blocks(self, text: str, first: int) -> Iterator[Block]:
        records: dict[int, Record] = {}
        keys: Record = {}
        rejects = []
        for number, line in enumerate(text.split("\n"), first):
            if not line.strip():
                continue
            record = _parse(line, number)
            if isinstance(record, Reject):
                rejects.append(record)
                continue
            records[number] = record
            keys.update(record)
            if len(records) * len(keys) >= BATCH_CELLS:
                yield self._block(records, list(keys), rejects)
                records, keys, rejects = {}, {}, []
        yield self._block(records, list(keys), rejects)

    def _block(self, records: dict[int, Record], keys: list[str], rejects: list[Reject]) -> Block:
        check_width(len(keys))
        columns = {}
        for key, name in zip(keys, self._layout.admit(keys), strict=True):
            if name and name not in self._nested:
                column = self._column(name, [record.get(key) for record in records.values()])
                if column is not None:
                    columns[name] = column
        return Block(columns, np.array(list(records), np.int64), rejects)

    def _column(self, name: str, values: list[Any]) -> pa.Array | None:
        found = set(map(type, values)) - {type(None)}
        kinds = self._types.kinds
        if found and name not in kinds and name not in self._types.declared:
            counts = Counter(map(type, values))
            numbers = counts[int] + counts[float] + counts[bool]
            if counts[list] + counts[dict] > numbers + counts[str]:
                self._layout.leave_out(name, "arrays or objects")
                self._nested.add(name)
                return None
            if counts[str] > numbers:
                self._types.declared.add(name)
            else:
                kinds[name] = Kind.BOOLEAN if found <= {bool, str} else Kind.NUMBER
        kind = kinds.get(name)
        if kind is Kind.BOOLEAN and found <= {bool}:
            flags = np.array(values, float)
            return to_arrow(flags == 1, ~np.isnan(flags))
        if kind in (Kind.NUMBER, Kind.BOOLEAN):
            if found <= {int, float, bool}:
                with contextlib.suppress(OverflowError):
                    floats = np.array(values, float)
                    return to_arrow(floats, ~np.isnan(floats))
            values = [int(value) if isinstance(value, bool) else value for value in values]
        texts = values if found <= {str} else map(_as_text, values)
        return pa.array([text or None for text in texts], pa.string())


def _parse(line: str, number: int) -> Record | Reject:
    if line.count("{") + line.count("[") > MAX_NESTING and _is_too_deep(line):
        detail = f"the line nests deeper than the limit of {MAX_NESTING} levels"
        return Reject(number, None, "malformed", detail)
    record: Record
    with contextlib.suppress(msgspec.MsgspecError, UnicodeError):
        record = _decode(line)
        return record
    if not is_decoded(line):
        return Reject(number, None, "bad_encoding", f"the line cannot be read; {ENCODING_ADVICE}")
    try:
        record = json.loads(line)  # Python's own writer makes NaN, which strict JSON lacks
        msgspec.json.encode(record)  # and this refuses half a surrogate pair
    except ValueError as error:
        cause = str(error).replace(": line 1 column", " at character").partition(" (char")[0]
        return Reject(number, None, "malformed", f"the line is not JSON ({cause}); {_ONE_A_LINE}")
    if isinstance(record, dict):
        return record
    return Reject(number, None, "malformed", f"the line is not an object; {_ONE_A_LINE}")


def _is_too_deep(line: str) -> bool:
    brackets = re.sub(r"[^\[\]{}]+", "", _STRINGS.sub("", line))
    depths = itertools.accumulate(1 if bracket in "[{" else -1 for bracket in brackets)
    return any(depth > MAX_NESTING for depth in depths)


def _as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return None if value != value else json.dumps(value)
