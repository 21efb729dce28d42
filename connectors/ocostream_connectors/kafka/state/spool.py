"""Where a reader keeps a state's chunks, so that a large task is not in memory twice."""

from __future__ import annotations

import sqlite3
import weakref
from typing import Any

_MEMORY_KIB = 16 << 10


class Spool:
    """Values by key. Past `_MEMORY_KIB`, SQLite moves them to a temporary file that has no name."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        for setting in ("page_size = 16384", "journal_mode = OFF", f"cache_size = -{_MEMORY_KIB}"):
            self._run(f"PRAGMA {setting}")
        self._run("CREATE TABLE chunks (key BLOB PRIMARY KEY, value BLOB)")

    def put(self, key: bytes, value: bytes | None) -> None:
        if value is None:
            self._run("DELETE FROM chunks WHERE key = ?", key)
        else:
            self._run("REPLACE INTO chunks VALUES (?, ?)", key, value)

    def get(self, key: bytes) -> bytes:
        value: bytes = self._run("SELECT value FROM chunks WHERE key = ?", key)[0]
        return value

    def _run(self, statement: str, *values: bytes) -> Any:
        try:
            return self._database.execute(statement, values).fetchone()
        except sqlite3.OperationalError as error:
            raise OSError(
                f"the job's state does not fit in a temporary file ({error}); "
                "set TMPDIR to a folder with room for three times the state"
            ) from error
