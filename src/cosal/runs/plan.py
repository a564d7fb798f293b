"""What an output folder is to hold: its inputs, their photos, and what each group's results depend on."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cosal.core.errors import UsageError
from cosal.core.records import Group, ImageRecord, with_each
from cosal.core.workers import Progress, Workers
from cosal.formats.exports import Exports
from cosal.formats.format import Options
from cosal.formats.groups import absolute
from cosal.formats.images import content_digest
from cosal.formats.layout import LABELS
from cosal.runs.ledger import Ledger


@dataclass(frozen=True)
class Plan:
    method: str
    settings: Mapping[str, Any]
    exports: Exports
    inputs: Sequence[Path]
    groups: Sequence[Group]
    fingerprints: Mapping[str, str]
    """By group. A stored result holds only while it bears its group's."""
    paths: Mapping[str, str]
    """By name, each photo's path as the user gave it."""

    @cached_property
    def records(self) -> dict[str, ImageRecord]:
        return {record.name: record for group in self.groups for record in group.records}

    def store(self, ledger: Ledger) -> None:
        """The folder's own place is kept too, so that photos which move along with it are found."""
        root = ledger.root.resolve()
        about = {
            "method": self.method,
            "settings": self.settings,
            "kinds": self.exports.kinds,
            "options": self.exports.options.model_dump(),
            "inputs": [str(absolute(path)) for path in self.inputs],
            "root": str(root),
            "groups": [group.name for group in self.groups],
        }
        ledger.set_note("run", "plan", about)
        for name in set(ledger.notes("groups")) - set(self.fingerprints):
            ledger.set_note("groups", name, None)
        for group in self.groups:
            rows = list(map(self._row, group.records))
            ledger.set_note("groups", group.name, {"fingerprint": self.fingerprints[group.name], "photos": rows})

    def _row(self, record: ImageRecord) -> list[object]:
        given, maps = self.paths[record.name], {title: _whole(source) for title, source in record.proposals.items()}
        return [record.name, record.file_name, record.category, record.digest, given, _whole(record.source), maps]

    @classmethod
    def stored(cls, ledger: Ledger) -> "Plan | None":
        about, notes = ledger.note("run", "plan"), ledger.notes("groups")
        if about is None:
            return None
        old_root, root = Path(about["root"]), ledger.root.resolve()

        def located(text: str) -> Path:
            path = Path(text)
            if old_root == root or path.drive != old_root.drive:
                return path
            moved = absolute(root / os.path.relpath(path, old_root))
            return moved if moved.exists() else path

        groups, paths = [], {}
        for group in about["groups"]:
            records = []
            for name, file_name, category, digest, given, source, maps in notes[group]["photos"]:
                paths[name] = given
                proposals = {title: located(path) for title, path in maps.items()}
                records.append(ImageRecord(located(source), name, file_name, group, category, proposals, digest=digest))
            groups.append(Group(group, tuple(records)))
        exports = Exports(tuple(about["kinds"]), Options(**about["options"]))
        fingerprints = {group: note["fingerprint"] for group, note in notes.items()}
        return cls(
            about["method"], about["settings"], exports, [*map(located, about["inputs"])], groups, fingerprints, paths
        )

    def check_continues(self, earlier: "Plan", root: Path) -> None:
        """Refuse to replace the results of photos that are still there and are no longer among the inputs.

        Refuse also to part a photo from its correction.
        """
        now, before = ({path.resolve() for path in plan.inputs} for plan in (self, earlier))
        dropped = [path for path in before if path.exists() and not now.intersection([path, *path.parents])]
        if now & before:  # A list of files may lose some.
            dropped = [path for path in dropped if path.is_dir()]
        # Photos that have all moved are known by their content.
        kept = _digests(self) & _digests(earlier)
        is_related = any(path.exists() for path in before) or 2 * len(kept) > len(_digests(earlier))
        if dropped or not is_related:
            raise UsageError(
                f"{root} holds the run of another input, {min(dropped or before)}: choose another output folder"
            )
        names = {absolute(record.path): record.name for record in self.records.values() if record.path}
        for old in earlier.records.values():
            name, label = names.get(old.path or root, old.name), root / LABELS / f"{old.name}.png"
            if name != old.name and label.exists() and not (root / LABELS / f"{name}.png").exists():
                raise UsageError(
                    f"{old.source} has another name under these inputs: move {label} to {root / LABELS / name}.png"
                )


def fingerprint(group: Group, recipe: object) -> str:
    """`recipe` is whatever makes the method's answers, as JSON values."""
    digest = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode())
    for record in group.records:
        proposals = [content_digest(source) for source in record.proposals.values()]
        digest.update(json.dumps([record.name, record.digest, proposals]).encode())
        digest.update(record.label.png if record.label else b"")
    return digest.hexdigest()


def with_digests(groups: Sequence[Group], ledger: Ledger, progress: Progress) -> list[Group]:
    """Hash each photo's file, unless it is untouched since it was last hashed."""
    known = ledger.notes("digests")

    def look_at(record: ImageRecord) -> list[Any]:
        try:
            status = Path(_whole(record.source)).stat()
        except OSError:
            return [None, ""]
        stamp = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        earlier = known.get(record.name, [None, ""])
        return earlier if earlier[0] == stamp and earlier[1] else [stamp, content_digest(record.source)]

    records = [record for group in groups for record in group.records]
    found = dict(zip(records, Workers(progress).map("checking", look_at, records), strict=True))
    with ledger.together():
        for record, note in found.items():
            if known.get(record.name) != note:
                ledger.set_note("digests", record.name, note)
    return with_each(groups, lambda record: replace(record, digest=found[record][1]))


def _digests(plan: Plan) -> set[str | None]:
    return {record.digest for record in plan.records.values()}


def _whole(source: Any) -> str:
    if not isinstance(source, str | os.PathLike):
        raise UsageError("a run takes its photos and proposals as files")
    return str(absolute(Path(source)))
