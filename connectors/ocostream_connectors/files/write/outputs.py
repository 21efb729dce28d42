"""Output files, which never replace an input."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from ocostream.errors import InputError
from ocostream_connectors.files.settings import STANDARD_INPUT

PathLike: TypeAlias = str | os.PathLike[str]


def check_outputs(inputs: Iterable[PathLike | None], outputs: Iterable[PathLike | None]) -> None:
    """Refuse, before any work is done, output files that would do harm or cannot be written."""
    wanted = list(filter(None, outputs))
    check_apart(inputs, wanted)
    for output in wanted:
        path = Path(output).resolve()
        if path.is_dir():
            raise InputError(f"cannot write {output}: it is a folder")
        if not path.parent.is_dir():
            raise InputError(f"cannot write {output}: there is no folder {Path(output).parent}")
        if not os.access(path.parent, os.W_OK):
            raise InputError(f"cannot write {output}: its folder is read-only")


def check_apart(inputs: Iterable[PathLike | None], outputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that is an input, lies in an input folder, or is named twice."""
    sources = [
        "/dev/stdin" if source == STANDARD_INPUT else source for source in filter(None, inputs)
    ]
    taken: set[Path] = set()
    for output in filter(None, outputs):
        path = Path(output).resolve()
        for source in filter(os.path.exists, sources):
            if path.exists() and path.samefile(source):
                raise InputError(f"{output} is also an input; write to another file")
            if path.is_relative_to(Path(source).resolve()):
                raise InputError(f"{output} is inside the input {source}; write it elsewhere")
        if path in taken:
            raise InputError(f"{output} is named for two outputs")
        taken.add(path)
