"""Read the next batch on another thread while this one is learnt."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def read_ahead(items: Iterable[Item]) -> Generator[Item, None, None]:
    """Yield the items in order, always fetching one ahead. An error is raised in its place."""
    source = iter(items)
    with ThreadPoolExecutor(1, "ocostream-reader") as thread:
        coming = thread.submit(list, islice(source, 1))
        while fetched := coming.result():
            coming = thread.submit(list, islice(source, 1))
            yield fetched.pop()
