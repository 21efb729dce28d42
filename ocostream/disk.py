"""Writing files so that a kill, a full disk or a power cut leaves none half written."""

import glob
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden path beside `path`. Its file takes `path`'s place if the block ends well."""
    target = Path(path).resolve()
    for abandoned in target.parent.glob(f".{glob.escape(target.name)}.{'?' * 16}.partial"):
        abandoned.unlink(missing_ok=True)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(8)}.partial")
    try:
        yield draft
        sync(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    sync(target.parent)


def sync(path: Path) -> None:
    """Wait until the disk has a file's bytes or a folder's names. Windows cannot open a folder."""
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def naming_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """The error of a failed write names a draft, or no file at all."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
