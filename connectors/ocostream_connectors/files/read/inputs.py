"""From a path to bytes and lines of text: folders, standard input and compression."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import stat
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from ocostream.errors import InputError
from ocostream.schema.messages.envelopes import EnvelopeError
from ocostream_connectors.files.settings import STANDARD_INPUT, FileSettings, Format, advise

MAX_LINE = 16 * 2**20
"""Characters in one line of text, or in one CSV record that spans several."""

ENCODING_ADVICE = (
    f'if the whole file has another encoding, {advise("encoding", "cp1252")}, or "utf-16"'
)

_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)
_SIGNATURES: dict[bytes, Format] = {b"PAR1": "parquet", b"ARROW1": "arrow", b"\xff" * 4: "arrow"}
_SUFFIXES: dict[str, Format] = {
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
}
_WORKBOOK = "it is a workbook; save the sheet as CSV"
_CONVERT = "save it as CSV, JSON Lines or Parquet"
_FOREIGN = {
    rb"\xd0\xcf\x11\xe0": _WORKBOOK,
    rb"Obj\x01": f"it is an Avro container; {_CONVERT}",
    rb"ORC[\x00-\x08\x0b-\x1f]|ORC\n[\x00-\x08]": f"it is an ORC file; {_CONVERT}",
    rb"SQLite format 3\0": f"it is an SQLite database; {_CONVERT}",
}


def format_named_by(path: str | Path) -> Format | None:
    """Return the format that a name such as `events.csv.gz` stands for."""
    suffixes = reversed(Path(path).suffixes[-2:])
    return next(filter(None, (_SUFFIXES.get(suffix.lower()) for suffix in suffixes)), None)


@contextmanager
def naming_the_file(path: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading into one line that names the file."""
    name = "standard input" if path == STANDARD_INPUT else path
    try:
        yield
    except EnvelopeError as error:
        raise EnvelopeError(f"{name}: {error}", error.root) from error
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except MemoryError as error:
        raise InputError(f"{name}: a batch does not fit in memory; save smaller ones") from error
    except (*_DAMAGE, UnicodeError) as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} is damaged or cut short: {cause}") from error


class Input:
    """One open file or pipe, decompressed."""

    def __init__(self, settings: FileSettings, cleanup: ExitStack) -> None:
        self._settings = settings
        piped = settings.path == STANDARD_INPUT
        source = sys.stdin.fileno() if piped else settings.path
        self._raw = cleanup.enter_context(open(source, "rb", closefd=not piped))  # noqa: SIM115
        status = os.fstat(self._raw.fileno())
        self._size = status.st_size if stat.S_ISREG(status.st_mode) else 0
        self.bytes = _decompressed(self._raw)
        self.seekable = bool(self._size) and self.bytes is self._raw

    @property
    def fraction(self) -> float | None:
        """How much has been read, or None for a pipe."""
        if not self._size:
            return None
        return min(os.lseek(self._raw.fileno(), 0, os.SEEK_CUR) / self._size, 1.0)

    def format(self) -> Format:
        """Return the format that the settings, the first bytes or the name give, in that order."""
        head = self.bytes.peek(8)
        if not head:
            raise InputError("it is empty")
        for signature, refusal in _FOREIGN.items():
            if re.match(signature, head):
                raise InputError(refusal)
        signed = next((kind for mark, kind in _SIGNATURES.items() if head.startswith(mark)), None)
        if head.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[{")):
            signed = "jsonl"
        return self._settings.format or signed or format_named_by(self._settings.path) or "csv"


class Text:
    """Whole lines of an input, all ending in a newline. Undecodable bytes become surrogates.

    If the input `may_grow`, a last line with no line end is left unread.
    """

    def __init__(self, stream: io.BufferedReader, settings: FileSettings, may_grow: bool) -> None:
        self.may_grow = may_grow
        self.unfinished_line: int | None = None
        self._file = io.TextIOWrapper(stream, settings.encoding, "surrogateescape")
        self.next_line = 1
        self.at_end = False
        self._ahead = ""
        while self.next_line <= settings.skip and self.read(0):
            pass

    def read(self, size: int) -> str:
        """Return whole lines, at least one and about `size` characters, or "" at the end."""
        if self.at_end:
            return ""
        try:
            text = self._ahead + self._file.read(size)
            begun = len(text) - text.rfind("\n") - 1
            rest = "" if text.endswith("\n") else self._file.readline(MAX_LINE + 1 - begun)
            self._ahead = self._file.read(1)
        except UnicodeError as error:
            raise InputError(f"{error}; {ENCODING_ADVICE}") from error
        if begun + len(rest) > MAX_LINE and not rest.endswith("\n"):
            line = self.next_line + text.count("\n")
            raise InputError(f"line {line} is longer than the limit of {MAX_LINE:,} characters")
        text += rest
        self.at_end = not (self._ahead and text.endswith("\n"))  # it may have grown in between
        if self.next_line == 1:
            text = text.removeprefix("\ufeff")
            if "\0" in text.partition("\n")[0]:
                raise InputError(f"it is not {self._file.encoding} text; {ENCODING_ADVICE}")
        last = text[text.rfind("\n") + 1 :]
        if last:
            text = text.removesuffix(last) if self.may_grow else f"{text}\n"
        self.next_line += text.count("\n")
        if self.may_grow and last.strip(" \t\x1a"):
            self.unfinished_line = self.next_line
        return text


def is_decoded(text: str) -> bool:
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def _only_member(file: io.BufferedReader) -> Any:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise InputError(_WORKBOOK)
    if len(names) != 1:
        raise InputError(f"the archive holds {len(names)} files; unpack the one to read")
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise InputError(f"unpack the archive first: {error}") from error


_DECOMPRESSORS: dict[bytes, Callable[[io.BufferedReader], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"PK\x03\x04": _only_member,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    rb"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
}


def _decompressed(file: io.BufferedReader) -> io.BufferedReader:
    for signature, decompress in _DECOMPRESSORS.items():
        if re.match(signature, file.peek(8)):
            return io.BufferedReader(decompress(file))
    return file
