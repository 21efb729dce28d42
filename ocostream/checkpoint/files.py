"""Checkpoints on disk. A reader sees the old file or the new one, never a mixture."""

from __future__ import annotations

import functools
import glob
import os
import secrets
import shutil
import stat
from pathlib import Path

from ocostream.checkpoint.codec import State
from ocostream.checkpoint.encoding import HEADER_SIZE, check_header, decode, encode_pieces
from ocostream.errors import CheckpointError


def write(path: str | os.PathLike[str], state: State) -> None:
    """Replace `path` with a checkpoint of `state`. A kill or a full disk leaves it as it was.

    It holds users' data, so only its owner may read it, or a group that has been given the right.
    """
    target = Path(path).resolve()
    pieces = encode_pieces(state)
    for abandoned in target.parent.glob(f".{glob.escape(target.name)}.{'?' * 16}.partial"):
        abandoned.unlink(missing_ok=True)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(8)}.partial")
    try:
        with open(draft, "xb", opener=functools.partial(os.open, mode=0o600)) as file:
            if target.exists() and not target.stat().st_mode & stat.S_IROTH:
                shutil.copymode(target, draft)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    _sync_folder(target.parent)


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


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut. Windows cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
