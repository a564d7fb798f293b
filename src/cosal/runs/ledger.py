"""The ledger is all that cosal knows about an output folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cosal.core.errors import UsageError
from cosal.formats.exports import FORMATS
from cosal.formats.layout import STATE
from cosal.runs.database import Database, Table
from cosal.runs.history import History
from cosal.runs.owned_files import OwnedFiles
from cosal.runs.plan import Plan
from cosal.runs.records import Packed, StoredInstance, StoredRecord, StoredResult, blob_key

FORMAT = 2


@dataclass(frozen=True)
class Binding:
    """A binding ties one label in the output folder to the content of the photo that it was made for."""

    file: str
    """This is the label's path below the output folder."""
    digest: str
    """This hashes the label: its file, or its share of a COCO file."""
    name: str
    group: str
    photo_digest: str
    pixels_digest: str = ""
    """It still holds when only the photo's tags have changed."""
    is_ours: bool = False
    """It is true if a review wrote the file. No other file is ever changed."""
    is_off: bool = False
    """It is true while a later step of the user's overrules it."""
    instances: tuple[StoredInstance, ...] = ()
    """A review's PNG has no place for its objects, and their outlines in its companion are not exact."""
    is_reclassed: bool = False


class Ledger(Database):
    def __init__(self, root: Path) -> None:
        super().__init__(root / STATE / "ledger.sqlite", root)
        self.root = root

    def create_tables(self) -> int:
        """Make the tables that are missing, and return the format that the file had: 0 if it is new."""
        [(found,)] = self.execute("PRAGMA user_version")
        if found > FORMAT:
            raise UsageError(f"{self.root} is from a newer cosal: upgrade this one")
        self._plans: Table[Plan] = self.table("plan", Plan)
        self.images: Table[StoredRecord] = self.table("images", StoredRecord)
        self.bindings: Table[Binding] = self.table("bindings", Binding)
        self.photo_histories: Table[History] = self.table("photo_histories", History)
        self.group_histories: Table[History] = self.table("group_histories", History)
        self.fragments: Mapping[str, Table[Any]] = {
            kind: self.table(f"{kind}_fragments", Any) for kind, each in FORMATS.items() if each.summary
        }
        self.files = OwnedFiles(self, self.root)
        self.execute("CREATE TABLE IF NOT EXISTS contents (key TEXT PRIMARY KEY, content BLOB)")
        if found != FORMAT:
            self.execute(f"PRAGMA user_version = {FORMAT}")
        return found

    @property
    def plan(self) -> Plan | None:
        return self._plans.rows.get("")

    def set_plan(self, plan: Plan) -> None:
        if plan != self.plan:
            self._plans.set("", plan)

    def store(self, packed: Packed) -> StoredResult:
        for key, content in packed.blobs.items():
            self.execute("INSERT OR IGNORE INTO contents VALUES (?, ?)", key, content)
        return packed.result

    def blob(self, key: str) -> bytes:
        rows = self.execute("SELECT content FROM contents WHERE key = ?", key)
        if not rows or not isinstance(rows[0][0], bytes) or blob_key(rows[0][0]) != key:
            raise self.damaged()
        return rows[0][0]

    def drop_unused_blobs(self) -> None:
        results = [result for each in self.images.rows.values() for result in (each.predicted, each.labelled) if result]
        for table in (self.photo_histories, self.group_histories):
            results += [result for history in table.rows.values() for result in history.results()]
        used = {key for result in results for key in result.blob_keys}
        used |= {each.mask for binding in self.bindings.rows.values() for each in binding.instances}
        with self.transaction():
            for (key,) in self.execute("SELECT key FROM contents"):
                if key not in used:
                    self.execute("DELETE FROM contents WHERE key = ?", key)
