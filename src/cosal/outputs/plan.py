"""What an output folder is to hold: its inputs, their photos, and what each group's results depend on."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cosal.errors import UsageError
from cosal.outputs.exports import Exports
from cosal.outputs.format import Options
from cosal.outputs.layout import LABELS
from cosal.reading.groups import absolute, with_each
from cosal.reading.images import content_digest
from cosal.store.ledger import Ledger
from cosal.values import Entry, Group
from cosal.workers import Progress, Workers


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
    def entries(self) -> dict[str, Entry]:
        return {entry.name: entry for group in self.groups for entry in group.entries}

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
            rows = list(map(self._row, group.entries))
            ledger.set_note("groups", group.name, {"fingerprint": self.fingerprints[group.name], "photos": rows})

    def _row(self, entry: Entry) -> list[object]:
        given, maps = self.paths[entry.name], {title: _whole(source) for title, source in entry.proposals.items()}
        return [entry.name, entry.file_name, entry.category, entry.digest, given, _whole(entry.source), maps]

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
            entries = []
            for name, file_name, category, digest, given, source, maps in notes[group]["photos"]:
                paths[name] = given
                proposals = {title: located(path) for title, path in maps.items()}
                entries.append(Entry(located(source), name, file_name, group, category, proposals, digest=digest))
            groups.append(Group(group, tuple(entries)))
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
        names = {absolute(entry.path): entry.name for entry in self.entries.values() if entry.path}
        for old in earlier.entries.values():
            name, label = names.get(old.path or root, old.name), root / LABELS / f"{old.name}.png"
            if name != old.name and label.exists() and not (root / LABELS / f"{name}.png").exists():
                raise UsageError(
                    f"{old.source} has another name under these inputs: move {label} to {root / LABELS / name}.png"
                )


def fingerprint(group: Group, recipe: object) -> str:
    """`recipe` is whatever makes the method's answers, as JSON values."""
    digest = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode())
    for entry in group.entries:
        proposals = [content_digest(source) for source in entry.proposals.values()]
        digest.update(json.dumps([entry.name, entry.digest, proposals]).encode())
        digest.update(entry.label.png if entry.label else b"")
    return digest.hexdigest()


def with_digests(groups: Sequence[Group], ledger: Ledger, progress: Progress) -> list[Group]:
    """Hash each photo's file, unless it is untouched since it was last hashed."""
    known = ledger.notes("digests")

    def look_at(entry: Entry) -> list[Any]:
        try:
            status = Path(_whole(entry.source)).stat()
        except OSError:
            return [None, ""]
        stamp = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        earlier = known.get(entry.name, [None, ""])
        return earlier if earlier[0] == stamp and earlier[1] else [stamp, content_digest(entry.source)]

    entries = [entry for group in groups for entry in group.entries]
    found = dict(zip(entries, Workers(progress).map("checking", look_at, entries), strict=True))
    with ledger.together():
        for entry, note in found.items():
            if known.get(entry.name) != note:
                ledger.set_note("digests", entry.name, note)
    return with_each(groups, lambda entry: replace(entry, digest=found[entry][1]))


def _digests(plan: Plan) -> set[str | None]:
    return {entry.digest for entry in plan.entries.values()}


def _whole(source: Any) -> str:
    if not isinstance(source, str | os.PathLike):
        raise UsageError("a run takes its photos and proposals as files")
    return str(absolute(Path(source)))
