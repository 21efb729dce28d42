"""Say which optional extra to install, when one of its packages is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from ocostream.errors import InputError


@contextmanager
def needing_extra(extra: str, what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'pip install "ocostream[{extra}]"'
        raise InputError(f"{what} needs {error.name}, which is missing: {advice}") from error
