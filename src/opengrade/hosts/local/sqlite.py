"""The table port on one SQLite file, shared safely by threads and processes."""

import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from opengrade.core.errors import StorageError
from opengrade.core.ports import PAGE_ROWS, Row, check_limits

_SCHEMA = """
PRAGMA journal_mode=WAL;
BEGIN;
CREATE TABLE IF NOT EXISTS rows (
    partition TEXT NOT NULL, sort TEXT NOT NULL, body BLOB NOT NULL,
    version INTEGER NOT NULL, expires_at INTEGER, PRIMARY KEY (partition, sort)
);
CREATE INDEX IF NOT EXISTS expiring ON rows (expires_at) WHERE expires_at IS NOT NULL;
COMMIT;
"""
_LIVE = "(expires_at IS NULL OR expires_at > ?)"
_UPSERT = "INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, ?)"
_SWEEP_SECONDS = 600


def _checkpoint(db: sqlite3.Connection, lock: "threading.RLock") -> None:
    """Empties the write-ahead log, so that a copy of the database alone holds everything.

    A process that is still at work makes this give way, and does the same when it ends.
    """
    if lock.acquire(timeout=1):
        with suppress(sqlite3.Error):
            db.execute("PRAGMA busy_timeout=200")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        lock.release()


class SqliteTable:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._swept = 0.0
        with self._guard():
            self._db = sqlite3.connect(
                path, timeout=120, isolation_level=None, check_same_thread=False
            )
            # SQLite does not wait for its own lock when it switches a new file to WAL.
            with FileLock(f"{path}.lock"):
                if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    self._db.executescript(f"PRAGMA page_size=16384;{_SCHEMA}")
            self._db.executescript("PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON")
        weakref.finalize(self, _checkpoint, self._db, self._lock)

    def get(self, partition: str, sort: str) -> Row | None:
        query = f"SELECT * FROM rows WHERE partition = ? AND sort = ? AND {_LIVE}"
        with self._guard():
            found = self._db.execute(query, (partition, sort, time.time())).fetchone()
        return Row(*found) if found else None

    def get_many(self, keys: Sequence[tuple[str, str]]) -> list[Row]:
        return [row for key in dict.fromkeys(keys) if (row := self.get(*key))]

    def put(self, row: Row) -> bool:
        check_limits(row)
        with self._transaction():
            stored = self.get(row.partition, row.sort)
            if (stored.version if stored else 0) != row.version - 1:
                return False
            self._db.execute(_UPSERT, row)
            return True

    def put_many(self, rows: Sequence[Row]) -> None:
        for row in rows:
            check_limits(row)
        with self._transaction():
            self._db.executemany(_UPSERT, rows)

    def page(
        self,
        partition: str,
        prefix: str = "",
        *,
        after: str | None = None,
        limit: int = PAGE_ROWS,
        reverse: bool = False,
    ) -> list[Row]:
        # One bound on each side, or SQLite would scan from the looser of two.
        low, high = prefix, prefix + "\U0010ffff" * 2
        if after is not None:
            low, high = (low, min(high, after)) if reverse else (max(low, after), high)
        query = (
            f"SELECT * FROM rows WHERE partition = ? AND sort >= ? AND sort < ? AND sort IS NOT ?"
            f" AND {_LIVE} ORDER BY sort {'DESC' if reverse else 'ASC'} LIMIT ?"
        )
        with self._guard():
            found = self._db.execute(query, (partition, low, high, after, time.time(), limit))
            return list(map(Row._make, found))

    def delete(self, partition: str, sorts: Sequence[str]) -> None:
        keys = [(partition, sort) for sort in sorts]
        with self._transaction():
            self._db.executemany("DELETE FROM rows WHERE partition = ? AND sort = ?", keys)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._guard(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if time.time() > self._swept + _SWEEP_SECONDS:
                self._swept = time.time()
                self._db.execute("DELETE FROM rows WHERE expires_at <= ?", (self._swept,))
            yield

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.OperationalError as problem:
            raise StorageError(
                f"cannot use {self._path}: {problem}. Free some disk space, or set "
                "OPENGRADE_HOME to a folder that you can write to."
            ) from None
        except sqlite3.DatabaseError as problem:
            raise StorageError(
                f"{self._path} is damaged: {problem}. Restore it from a copy, or move its folder "
                "away (or change OPENGRADE_HOME) to start an empty store."
            ) from None
