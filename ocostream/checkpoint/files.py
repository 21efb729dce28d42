"""Checkpoints on disk. A reader sees the old file or the new one, never a mixture."""

from __future__ import annotations

import functools
import os
import shutil
import stat
from pathlib import Path

from ocostream.checkpoint.codec import State
from ocostream.checkpoint.encoding import HEADER_SIZE, check_header, decode, encode_to
from ocostream.disk import naming_errors, replacing
from ocostream.errors import CheckpointError


def write(path: str | os.PathLike[str], state: State) -> None:
    """Replace `path` with a checkpoint of `state`. A kill or a full disk leaves it as it was.

    It holds users' data, so only its owner may read it, or a group that has been given the right.
    """
    target, private = Path(path), functools.partial(os.open, mode=0o600)
    with naming_errors(path), replacing(path) as draft, open(draft, "x+b", opener=private) as file:
        if target.exists() and not target.stat().st_mode & stat.S_IROTH:
            shutil.copymode(target, draft)
        encode_to(file, state)


def read(path: str | os.PathLike[str]) -> State:
    """Return the state in the checkpoint at `path`, which is never modified."""
    with Path(path).open("rb") as file:
        try:
            # A large file of another kind is refused without being read.
            check_header(file.read(HEADER_SIZE), os.fstat(file.fileno()).st_size)
            file.seek(0)
            return decode(file.read())
        except CheckpointError as error:
            raise CheckpointError(f"{path}: {error}") from error
