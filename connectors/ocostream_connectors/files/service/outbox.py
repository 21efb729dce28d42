"""A service's output, which shows only rows that a checkpoint vouches for.

Rows go to a hidden draft. A commit seals the draft, stores its `Receipt` in the checkpoint, and
then publishes it. Publishing can be repeated, so a restart finishes what a kill cut short.
"""

from __future__ import annotations

import csv
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import pyarrow as pa

from ocostream.disk import naming_errors, sync
from ocostream.errors import InputError
from ocostream.schema.batch.records import batch_of
from ocostream_connectors.files.write.writers import FORMATS, Writer, header_of

START_AGAIN = (
    "or name a new `state` folder and new outputs: every row of the input is then predicted and "
    "learnt again, by a new model unless you give the old folder's task.ckpt as --warm-start"
)


class Receipt(msgspec.Struct, frozen=True):
    """How many drafts have been sealed, and their bytes in all."""

    drafts: int = 0
    size: int = 0


class Outbox:
    """A folder that gains a Parquet file at each commit, or a text file that grows."""

    def __init__(self, path: str, receipt: Receipt) -> None:
        self._path, self.receipt = Path(path), receipt
        self._kind = FORMATS.get(self._path.suffix.lower(), "parquet")
        self._folder = self._path if self._kind == "parquet" else self._path.parent
        self._writer: Writer | None = None
        self._columns: list[str] = []
        self._is_widening = False
        if self._folder.is_file() or (self._kind != "parquet" and self._path.is_dir()):
            raise InputError(f"{path}: name a folder, or a .csv, .tsv or .jsonl file")
        self._folder.mkdir(parents=True, exist_ok=True)
        self.publish()
        self._check_published()
        self._draft(receipt.drafts + 1).unlink(missing_ok=True)

    def write(self, rows: pa.RecordBatch) -> None:
        if rows.num_rows:
            with naming_errors(self._path):
                self._writer = self._writer or self._begin(rows.schema.names)
                if self._columns:
                    given = dict(zip(rows.schema.names, rows.columns, strict=True))
                    rows = batch_of({n: given.get(n, pa.nulls(len(rows))) for n in self._columns})
                self._writer.write(rows)

    def seal(self) -> None:
        if self._writer:
            draft = self._draft(number := self.receipt.drafts + 1)
            with naming_errors(self._path):
                self._writer.finish()
                sync(draft)
                sync(self._folder)
            self._writer = None
            before = 0 if self._is_widening else self.receipt.size
            self.receipt = Receipt(number, before + draft.stat().st_size)

    def publish(self) -> None:
        if (draft := self._draft(self.receipt.drafts)).exists():
            with naming_errors(self._path):
                if self._kind == "parquet":
                    draft.replace(self._part(self.receipt.drafts))
                else:
                    self._append(draft)

    def close(self) -> None:
        """Give up what has not been sealed."""
        if self._writer:
            self._writer.close()
            self._draft(self.receipt.drafts + 1).unlink(missing_ok=True)

    def _begin(self, names: list[str]) -> Writer:
        """Start a draft. A CSV file keeps its columns, and is written anew if it must gain some."""
        draft, sealed = self._draft(self.receipt.drafts + 1), self.receipt.drafts
        if not (sealed and self._kind in ("csv", "tsv")):
            return Writer(draft, self._kind, header=not sealed)
        mark = "\t" if self._kind == "tsv" else ","
        with self._path.open(encoding="utf-8", newline="\n") as old:
            self._columns = next(csv.reader(old, delimiter=mark))
            new = [name for name in names if name not in self._columns]
            # `examples` alone is no reason to move the rows under those who follow the file.
            self._is_widening = bool({*new} - {"examples"})
            writer = Writer(draft, self._kind, header=False)
            if self._is_widening:
                self._columns += new
                shutil.copymode(self._path, draft)
                writer.write_lines([header_of(self._columns, mark)])
                writer.write_lines(_padded(old, mark * len(new)))
        return writer

    def _append(self, draft: Path) -> None:
        start = self.receipt.size - draft.stat().st_size
        if start == 0 and self.receipt.drafts > 1:  # it is the whole file, with more columns
            draft.replace(self._path)
            sync(self._folder)
        elif start <= self._size() <= self.receipt.size:
            with draft.open("rb") as rows, self._path.open("ab") as file:
                rows.seek(self._size() - start)
                shutil.copyfileobj(rows, file)
            sync(self._path)
            draft.unlink()

    def _check_published(self) -> None:
        if self._kind == "parquet":
            parts = self._folder.glob("part-*.parquet")
            foreign = any(part.name > self._part(self.receipt.drafts).name for part in parts)
        else:
            foreign = self._size() > self.receipt.size
            if self._size() < self.receipt.size:
                raise InputError(
                    f"{self._path} has lost rows since the last run; put it back, {START_AGAIN}"
                )
        if foreign:
            raise InputError(f"{self._path} holds another run's rows; move it, or name another")

    def _size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def _part(self, number: int) -> Path:
        return self._folder / f"part-{number:09d}.parquet"

    def _draft(self, number: int) -> Path:
        return self._folder / f".{self._path.name}.{number}.partial"


def _padded(lines: Iterable[str], cells: str) -> Iterator[str]:
    """Add empty cells to each row of CSV. A line end inside quotes ends no row."""
    quotes = 0
    for line in lines:
        quotes += line.count('"')
        yield line if quotes % 2 else f"{line[:-1]}{cells}\n"
