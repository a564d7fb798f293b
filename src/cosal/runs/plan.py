"""A plan says what an output folder is to hold, and what each group's results depend on."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cosal.core.errors import UsageError
from cosal.core.records import Group, ImageRecord
from cosal.formats.exports import Exports
from cosal.formats.images import content_digest
from cosal.runs.records import StoredRecord


@dataclass(frozen=True)
class Plan:
    method: str
    settings: dict[str, Any]
    exports: Exports
    inputs: tuple[Path, ...]
    root: Path
    """This is where the folder lay, so that photos which move along with it are found."""
    names: tuple[str, ...]
    """These are its photos, in order."""
    fingerprints: Mapping[str, str]
    """They go by group, in order."""
    categories: tuple[str, ...]
    label_class: tuple[str, ...] = ()
    complete: bool = False
    """It is true once all of its files have been written."""
    classes: tuple[str, ...] = ()
    """These are looked for in every photo. Without any, each photo is searched for its own category."""
    is_discovered: bool = False

    @property
    def has_several_classes(self) -> bool:
        """Return whether every photo is searched for more than one class."""
        return self.is_discovered or (bool(self.classes) and len(self.categories) > 1)


def fingerprint(group: Group, recipe: object) -> str:
    """Hash a group's photos and labels with `recipe`, which is whatever makes the method's answers, as JSON values."""
    digest = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode())
    for record in sorted(group.records, key=lambda record: record.name):
        proposals = [content_digest(source) for source in record.proposals.values()]
        digest.update(json.dumps([record.name, record.digest, proposals]).encode())
        if record.label:
            digest.update(record.label.png + ascii(record.label.instances).encode())
    return digest.hexdigest()


def check_continues(
    plan: Plan, records: Collection[ImageRecord], earlier: Plan, earlier_records: Collection[ImageRecord], root: Path
) -> None:
    """Refuse to replace the results of photos that are still there and are no longer among the inputs."""
    now, before = ({path.resolve() for path in each.inputs} for each in (plan, earlier))
    dropped = [path for path in before if path.exists() and not now.intersection([path, *path.parents])]
    if now & before:  # A list of files may lose some.
        dropped = [path for path in dropped if path.is_dir()]
    # Photos that have all moved are known by their content.
    digests, earlier_digests = ({record.digest for record in each} for each in (records, earlier_records))
    is_related = any(path.exists() for path in before) or 2 * len(digests & earlier_digests) > len(earlier_digests)
    if dropped or not is_related:
        other = min(dropped or before)
        raise UsageError(f"{root} holds the run of another input, {other}: choose another output folder")


def categories_of(records: Collection[StoredRecord], sought: Collection[str] = ()) -> tuple[str, ...]:
    """Return, in order, the classes that are sought, those of the photos that could be read, and all that are shown."""
    shown = ((record, record.label or record.result) for record in records)
    named = {each.category or record.category for record, found in shown if found for each in found.instances}
    return tuple(sorted({*sought, *named, *(each.category for each in records if each.digest and not each.is_mixed)}))


def grouped(records: Sequence[ImageRecord]) -> list[Group]:
    members: dict[str, list[ImageRecord]] = {}
    for record in records:
        members.setdefault(record.group, []).append(record)
    return [Group(name, tuple(each)) for name, each in members.items()]
