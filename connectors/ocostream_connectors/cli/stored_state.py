"""A service's stored state, wherever its config keeps it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ocostream.errors import InputError
from ocostream_connectors import files, kafka
from ocostream_connectors.cli import terminal
from ocostream_connectors.cli.config import Config

if TYPE_CHECKING:
    from ocostream.stream import Task
    from ocostream_connectors.http import Models


class StoredState(Protocol):
    """Each method refuses another job's state, and a newer release's."""

    def read(self) -> dict[str, Task]:
        """Return each shard's task as last committed. A running service is not disturbed."""

    def restore(self, path: Path) -> dict[str, Task]:
        """Give a stopped service a checkpoint's models. Its place and its pending labels stay."""

    def erase(self, forget: Callable[[Task], int]) -> int:
        """Have a stopped service's tasks forget something, and return how much there was."""

    def follow(self) -> AbstractContextManager[Models]:
        """Return models that keep up with the service's commits."""


def of(config: Config) -> StoredState:
    terminal.explain_compiles()
    if config.kafka:
        return kafka.TopicState(config.job, config.kafka)
    if config.file is None:
        raise InputError("there is no stored state: add [kafka], or `state` under [file]")
    return files.FolderState(config.job, config.file)


def tasks_of(config: Config) -> dict[str, Task]:
    if not (tasks := of(config).read()):
        raise InputError(f"{config.name!r} has no stored state yet: `ocostream serve` makes it")
    return tasks


def checkpoint_in(source: Path) -> Path:
    """Return a state folder's checkpoint, or the path itself."""
    return source / files.CHECKPOINT if source.is_dir() else source


def described(tasks: Collection[Task]) -> str:
    from ocostream.stream.shards import held_examples, held_keys

    examples, keys = f"{held_examples(tasks):,} examples", len(held_keys(tasks))
    return f"the models of {keys:,} keys, with {examples}" if keys > 1 else f"a model of {examples}"
