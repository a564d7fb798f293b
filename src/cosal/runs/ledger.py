"""What cosal knows about an output folder, in one SQLite file: its lock, its results, and which files are its own."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from cosal.core.errors import UsageError
from cosal.core.files import remove_drafts, write_atomically
from cosal.formats.groups import folded
from cosal.formats.images import content_digest

STATE = ".cosal"
FORMAT = 1

# Names are stored as bytes, because a file's name need not be valid text.
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS notes (shelf TEXT, name BLOB, value TEXT, PRIMARY KEY (shelf, name));
CREATE TABLE IF NOT EXISTS blobs (name BLOB, title TEXT, content BLOB, PRIMARY KEY (name, title));
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, name BLOB, kind TEXT, digest TEXT, earlier TEXT);
CREATE INDEX IF NOT EXISTS owners ON files (name, kind);
PRAGMA user_version = {FORMAT};
"""


class Ledger:
    """One process has it open at a time. The system frees it when that process ends, however it ends."""

    def __init__(self, root: Path) -> None:
        self.root, self._path = root, root / STATE / "ledger.sqlite"
        self._made = [folder for folder in self._path.parents if not folder.exists()]
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(self._path, timeout=0.5, check_same_thread=False)
        try:
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "BEGIN EXCLUSIVE; COMMIT;"
            )
            if self._database.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise UsageError(f"{root} is from a newer cosal: upgrade this one")
            self._database.executescript(SCHEMA)
        except BaseException as error:
            self._database.close()
            code = getattr(error, "sqlite_errorcode", None)
            if code == sqlite3.SQLITE_BUSY:
                raise UsageError(f"another cosal run or review is using {root}: wait for it, or stop it") from None
            if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise UsageError(f"{self._path} is damaged: choose another output folder") from None
            raise

    def close(self, discard: bool = False) -> None:
        """`discard` leaves no trace of a ledger that was made for nothing."""
        self._database.close()
        if discard and self._made:
            self._path.unlink()
            with suppress(OSError):
                for folder in self._made:
                    folder.rmdir()

    @contextmanager
    def together(self) -> Iterator[None]:
        """Changes are kept only at the end of such a block, and whenever a file is claimed."""
        with self._database:
            yield

    def note(self, shelf: str, name: str) -> Any:
        row = self._run("SELECT value FROM notes WHERE shelf = ? AND name = ?", shelf, _key(name)).fetchone()
        return row and json.loads(row[0])

    def notes(self, shelf: str) -> dict[str, Any]:
        rows = self._run("SELECT name, value FROM notes WHERE shelf = ?", shelf)
        return {_name(name): json.loads(value) for name, value in rows}

    def set_note(self, shelf: str, name: str, value: Any) -> None:
        """None removes it."""
        if value is None:
            self._run("DELETE FROM notes WHERE shelf = ? AND name = ?", shelf, _key(name))
        else:
            self._run("REPLACE INTO notes VALUES (?, ?, ?)", shelf, _key(name), json.dumps(value))

    def blobs(self, name: str) -> dict[str, bytes]:
        return dict(self._run("SELECT title, content FROM blobs WHERE name = ? ORDER BY rowid", _key(name)))

    def set_blobs(self, name: str, contents: Mapping[str, bytes]) -> None:
        self._run("DELETE FROM blobs WHERE name = ?", _key(name))
        for title, content in contents.items():
            self._run("INSERT INTO blobs VALUES (?, ?, ?)", _key(name), title, content)

    def files_of(self, name: str, kind: str) -> list[str]:
        return [
            _name(path) for (path,) in self._run("SELECT path FROM files WHERE name = ? AND kind = ?", _key(name), kind)
        ]

    def owners(self) -> set[str]:
        return {_name(name) for (name,) in self._run("SELECT DISTINCT name FROM files")}

    def foreign(self, paths: Collection[str]) -> list[str]:
        """Those that exist and that cosal never wrote."""
        ours = {folded(_name(path)) for (path,) in self._run("SELECT path FROM files")}
        return [path for path in paths if folded(path) not in ours and os.path.lexists(self.root / path)]

    def replace_files(self, name: str, kind: str, contents: Mapping[str, bytes]) -> list[str]:
        """Make these the files of one photo and kind. Returns those left alone, because someone has changed them."""
        kept = []
        for path in dict.fromkeys([*self.files_of(name, kind), *contents]):
            content, target = contents.get(path), self.root / path
            wanted = None if content is None else hashlib.sha256(content).hexdigest()
            found = content_digest(target) if os.path.lexists(target) else None
            ours = self._run("SELECT digest, earlier FROM files WHERE path = ?", _key(path)).fetchone() or ()
            # A power cut can leave an empty file.
            if found not in (None, wanted, _EMPTY, *ours):
                kept.append(path)
            elif content is None:
                self._remove(path)
            else:
                # Claimed before it is written, so that after a crash both the old and the new file are known as ours.
                with self.together():
                    self._run("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", _key(path), _key(name), kind, wanted, found)
                if found != wanted:
                    write_atomically(target, content)
                self._run("UPDATE files SET earlier = NULL WHERE path = ?", _key(path))
        return kept

    def remove_drafts(self) -> None:
        for folder in {PurePosixPath(_name(path)).parent for (path,) in self._run("SELECT path FROM files")}:
            remove_drafts(self.root / folder)

    def _remove(self, path: str) -> None:
        if os.path.lexists(self.root / path):
            (self.root / path).unlink()
        self._run("DELETE FROM files WHERE path = ?", _key(path))
        with suppress(OSError):
            for folder in PurePosixPath(path).parents[:-1]:
                (self.root / folder).rmdir()

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._database.execute(statement, values)


_EMPTY = hashlib.sha256().hexdigest()


def _key(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def _name(key: bytes) -> str:
    return key.decode(errors="surrogatepass")
