"""Know which files in an output folder are cosal's own, and never touch another."""

import hashlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from cosal.core.files import remove_drafts, remove_empty_folders, write_atomically
from cosal.formats.images import content_digest
from cosal.formats.names import folded
from cosal.runs.database import Database, from_key, to_key

_EMPTY = hashlib.sha256().hexdigest()


class OwnedFiles:
    """Each file belongs to one photo and one format, and is cosal's while it has the hash that cosal gave it."""

    def __init__(self, database: Database, root: Path) -> None:
        self._database, self._root = database, root
        self.kept: dict[str, None] = {}
        """These files were due to change, and were left alone because someone has changed them."""
        database.execute(
            "CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, name BLOB, kind TEXT, digest TEXT, earlier TEXT)"
        )
        database.execute("CREATE INDEX IF NOT EXISTS owners ON files (name, kind)")

    def of(self, name: str, kind: str) -> list[str]:
        return self._names("SELECT path FROM files WHERE name = ? AND kind = ?", to_key(name), kind)

    def are_there(self, name: str, kind: str) -> bool:
        # With many photos, building a `Path` for each file takes as long as looking for it.
        return all(os.access(f"{self._root}/{path}", os.F_OK) for path in self.of(name, kind))

    def owners(self) -> set[str]:
        return set(self._names("SELECT DISTINCT name FROM files"))

    def foreign(self, paths: Collection[str]) -> list[str]:
        """Return those of the paths that exist and that cosal never wrote."""
        ours = set(map(folded, self._names("SELECT path FROM files")))
        return [path for path in paths if folded(path) not in ours and os.path.lexists(self._root / path)]

    def put(self, name: str, kind: str, path: str, content: bytes | None) -> None:
        """Write a file, or remove it if `content` is None."""
        target, wanted = self._root / path, None if content is None else hashlib.sha256(content).hexdigest()
        found = content_digest(target) if os.path.lexists(target) else None
        if found == "" and target.is_file():
            target.open("rb").close()  # This says why it cannot be read, as when another program has locked it.
        rows = self._database.execute("SELECT digest, earlier FROM files WHERE path = ?", to_key(path))
        # A power cut can leave one of ours empty.
        if found not in (None, wanted, *([*rows[0], _EMPTY] if rows else ())):
            self.kept[path] = None
        elif content is None:
            self._remove(path)
        elif not (rows and rows[0] == (wanted, None) and found == wanted and path in self.of(name, kind)):
            # It is claimed before it is written, so that after a crash both the old and the new file are known as ours.
            claim = to_key(path), to_key(name), kind, wanted, found
            self._database.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", *claim)
            self._database.commit()
            if found != wanted:
                write_atomically(target, content)
            self._database.execute("UPDATE files SET earlier = NULL WHERE path = ?", to_key(path))

    def changes(self, name: str, kind: str, contents: Mapping[str, bytes]) -> dict[str, bytes | None]:
        """Return what to `put` in order that these be all the files of one photo and format."""
        return {**dict.fromkeys(self.of(name, kind)), **contents}

    def remove_drafts(self) -> None:
        for folder in {path.rpartition("/")[0] for path in self._names("SELECT path FROM files")}:
            remove_drafts(self._root / folder)

    def _remove(self, path: str) -> None:
        if os.path.lexists(self._root / path):
            (self._root / path).unlink()
        self._database.execute("DELETE FROM files WHERE path = ?", to_key(path))
        remove_empty_folders(self._root, path)

    def _names(self, statement: str, *values: object) -> list[str]:
        try:
            return [from_key(key) for (key,) in self._database.execute(statement, *values)]
        except (UnicodeDecodeError, AttributeError) as error:
            raise self._database.damaged() from error
