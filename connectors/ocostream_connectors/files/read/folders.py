"""Which files of a folder hold its rows."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from ocostream.errors import InputError
from ocostream_connectors.files.read.inputs import format_named_by

_FOLDER_MARKER = "_$folder$"  # an empty file that Hadoop leaves beside each folder on S3
_DELTA_LOG = "_delta_log"
_OTHER_TABLES = {".hoodie": "a Hudi table", "metadata/*.metadata.json": "an Iceberg table"}
_EXPORT = "export its rows as Parquet, or pass them to `run_arrow`"


def files_at(path: str) -> list[Path]:
    """Return the file at `path`, or a folder's data files with `part-2` before `part-10`."""
    root = Path(path)
    if not root.is_dir():
        return [root]
    found = list(filter(_is_data, _visible(root)))
    for folder in sorted({folder for file in found for folder in _absolute(file).parents}):
        for pattern, table in _OTHER_TABLES.items():
            if any(folder.glob(pattern)):
                raise InputError(f"it is {table}, whose files hold superseded rows too; {_EXPORT}")
        if (folder / _DELTA_LOG).is_dir():
            live = _live_files(folder)
            found = [f for f in found if (a := _absolute(f)) in live or folder not in a.parents]
    if not found:
        raise InputError("the folder holds no Parquet file; name a file to read other formats")
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def left_out_of(path: str) -> list[Path]:
    """Return a folder's files that are no Parquet."""
    return sorted(file for file in _visible(Path(path)) if not _is_data(file))


def _visible(root: Path) -> list[Path]:
    return [
        file
        for file in root.rglob("*")
        if file.is_file()
        and not file.name.endswith(_FOLDER_MARKER)
        and not any(part.startswith((".", "_")) for part in file.relative_to(root).parts)
    ]


def _is_data(file: Path) -> bool:
    if not file.suffix or format_named_by(file) == "parquet":
        return True
    with file.open("rb") as opened:  # writers have endings of their own, such as .c000
        return opened.read(4) == b"PAR1"


def _absolute(path: Path) -> Path:
    return path.parent.resolve() / path.name


class _DeltaAction(msgspec.Struct):
    add: dict[str, Any] = {}
    remove: dict[str, Any] = {}
    table: dict[str, Any] = msgspec.field(default_factory=dict, name="metaData")


def _live_files(table: Path) -> set[Path]:
    """Return the files of a Delta table's last version, by replaying its log."""

    def refusal(cause: str) -> InputError:
        return InputError(f"it is a Delta table {cause}; {_EXPORT}")

    commits = sorted((table / _DELTA_LOG).glob("[0-9]" * 20 + ".json"))
    if not commits or int(commits[-1].stem) != len(commits) - 1:
        raise refusal("whose log no longer starts at its first version")
    live: dict[str, Any] = {}
    for commit in commits:
        try:
            actions = msgspec.json.Decoder(_DeltaAction).decode_lines(commit.read_bytes())
            for action in actions:
                settings = action.table.get("configuration") or {}
                if settings.get("delta.columnMapping.mode", "none") != "none":
                    raise refusal("with column mapping")
                live.pop(action.remove.get("path", ""), None)
            live |= {a.add["path"]: a.add.get("deletionVector") for a in actions if a.add}
        except (msgspec.DecodeError, KeyError):
            raise refusal(f"whose log is damaged at {commit.name}") from None
    if any(live.values()):
        raise refusal("with deletion vectors")
    return {table / unquote(path) for path in live}
