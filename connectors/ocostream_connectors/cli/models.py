"""`ocostream export`, `restore` and `forget`: the commands that move a service's models."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path

from ocostream.errors import InputError
from ocostream.stream import Task, save_shards
from ocostream.stream.shards import held_examples, held_keys
from ocostream_connectors import files, kafka
from ocostream_connectors.cli import terminal
from ocostream_connectors.cli.config import Config
from ocostream_connectors.files.service import serving as service


def stored_tasks(config: Config) -> dict[str, Task]:
    """Return each shard's task as last committed."""
    if config.kafka:
        tasks = kafka.read_tasks(config.job, config.kafka)
    else:
        task = files.read_task(config.job, config.need_file())
        tasks = {"0": task} if task else {}
    if not tasks:
        raise InputError(f"{config.name!r} has no stored state yet: `ocostream serve` makes it")
    return tasks


def export(config: Config, out: Path, config_path: Path) -> None:
    terminal.explain_compiles()
    inputs: list[str | Path] = [config_path]
    if config.file:
        inputs += [config.file.path, Path(config.file.state or "", service.CHECKPOINT)]
    files.check_outputs(inputs, [out])
    tasks = stored_tasks(config)
    save_shards(out, tasks)
    print(f"Exported {_described(tasks.values())} to {out}.")


def restore(config: Config, checkpoint: Path, *, confirmed: bool) -> None:
    terminal.explain_compiles()
    if not confirmed:
        terminal.confirm(f"replaces every model of {config.name!r}")
    if config.kafka:
        tasks = list(kafka.restore(config.job, config.kafka, checkpoint).values())
    else:
        tasks = [service.restore(config.job, config.need_file(), checkpoint)]
    pending = sum(task.status().pending for task in tasks)
    print(f"Restored {_described(tasks)}. Kept the offsets and {pending:,} pending labels.")


def forget(config: Config, key: str, *, confirmed: bool) -> None:
    terminal.explain_compiles()
    if config.columns.key is None:
        raise InputError("there is no `key` under [columns], so all rows share one model")
    if not confirmed:
        terminal.confirm(f"erases the model and pending events of the key {key!r}")
    if not _erase(config, lambda task: task.forget(key)):
        raise InputError(f"there is no model for the key {key!r}; `inspect --json` lists the keys")
    print(f"Erased the model and pending events of the key {key!r}.")


def forget_pending(config: Config, *, confirmed: bool) -> None:
    terminal.explain_compiles()
    if not confirmed:
        terminal.confirm(f"drops every event of {config.name!r} that waits for a label, unlearnt")
    print(f"Dropped {_erase(config, Task.forget_pending):,} events that waited for labels.")


def _erase(config: Config, forget: Callable[[Task], int]) -> int:
    if config.kafka:
        from ocostream_connectors.kafka import admin  # a file needs no Kafka client

        return admin.erase(config.job, config.kafka, forget)
    return service.erase(config.job, config.need_file(), forget)


def _described(tasks: Collection[Task]) -> str:
    examples, keys = f"{held_examples(tasks):,} examples", len(held_keys(tasks))
    return f"the models of {keys:,} keys, with {examples}" if keys > 1 else f"a model of {examples}"
