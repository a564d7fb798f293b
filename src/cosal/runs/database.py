"""Keep typed rows in one SQLite file, which is also a lock."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from cosal.core.errors import UsageError

_CANNOT_WRITE = ("FULL", "IOERR", "READONLY", "CANTOPEN", "PERM", "NOMEM")


class Database:
    """One process has it open at a time. The system frees it when that process ends, however it ends."""

    def __init__(self, path: Path, owner: Path) -> None:
        """Open or make the file. Messages name `owner`, the folder that it describes."""
        self.path, self._owner = path, owner
        self._made = [folder for folder in path.parents if not folder.exists()]
        self._tables: list[Table[Any]] = []
        self._depth = 0
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._explaining():
            self._connection = sqlite3.connect(path, timeout=0.5, check_same_thread=False)
            try:
                self._connection.executescript(
                    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                    "BEGIN EXCLUSIVE; COMMIT;"
                )
            except BaseException:
                self._connection.close()
                raise

    def close(self, discard: bool = False) -> None:
        """Free the lock. `discard` leaves no trace of a file that was made for nothing."""
        self._connection.close()
        if discard and self._made:
            self.path.unlink()
            with suppress(OSError):
                for folder in self._made:
                    folder.rmdir()

    def execute(self, statement: str, *values: object) -> list[Any]:
        """Run a statement within the open transaction, and return its rows."""
        with self._explaining():
            if not self._connection.in_transaction:
                self._connection.execute("BEGIN")
            return self._connection.execute(statement, values).fetchall()

    def commit(self) -> None:
        with self._explaining():
            self._connection.commit()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep all of a block's changes or none, in the file and in memory. An inner block joins the outer one."""
        self._depth += 1
        try:
            yield
            if self._depth == 1:
                self.commit()
        except BaseException:
            self._connection.rollback()
            for table in self._tables:
                table.forget()
            raise
        finally:
            self._depth -= 1

    def table(self, name: str, kind: Any) -> Table[Any]:
        self.execute(f"CREATE TABLE IF NOT EXISTS {name} (key BLOB PRIMARY KEY, value TEXT)")
        self._tables.append(Table(self, name, kind))
        return self._tables[-1]

    def damaged(self) -> UsageError:
        return UsageError(
            f"{self.path} is damaged: choose another output folder, and copy your labels and corrections there"
        )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            cause = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
            if cause.startswith("BUSY"):
                message = f"another cosal run or review is using {self._owner}: wait for it, or stop it"
                raise UsageError(message) from None
            if cause.startswith(_CANNOT_WRITE):
                raise OSError(f"cannot write to {self._owner}: {error}") from error
            raise self.damaged() from error


class Table[Row]:
    """A table holds one type of value by name, as JSON that is checked when it is read."""

    def __init__(self, database: Database, name: str, kind: Any) -> None:
        self._database, self._name, self._kind = database, name, kind
        self._rows: dict[str, Row] | None = None

    @property
    def rows(self) -> dict[str, Row]:
        """Return all rows, and keep them in memory. Only `set` may change them."""
        if self._rows is None:
            self._rows = self.read()
        return self._rows

    def read(self) -> dict[str, Row]:
        """Return all rows without keeping them."""
        if not (stored := self._database.execute(f"SELECT key, value FROM {self._name}")):
            return {}
        adapter = TypeAdapter(self._kind)
        try:
            return {from_key(key): adapter.validate_python(json.loads(value)) for key, value in stored}
        except (ValueError, TypeError, AttributeError) as error:
            raise self._database.damaged() from error

    def set(self, name: str, row: Row | None) -> None:
        """Store a row, or remove it if it is None."""
        if row is None:
            self._database.execute(f"DELETE FROM {self._name} WHERE key = ?", to_key(name))
            (self._rows or {}).pop(name, None)
            return
        self._database.execute(
            f"REPLACE INTO {self._name} VALUES (?, ?)", to_key(name), json.dumps(row, default=_plain)
        )
        if self._rows is not None:
            self._rows[name] = row

    def forget(self) -> None:
        self._rows = None


def to_key(name: str) -> bytes:
    """Encode a name for the file, since a file's name need not be valid text."""
    return name.encode(errors="surrogatepass")


def from_key(key: bytes) -> str:
    return key.decode(errors="surrogatepass")


def _plain(value: object) -> object:
    return str(value) if isinstance(value, PathLike) else vars(value)
