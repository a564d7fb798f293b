"""Write a review's corrections as files. The user's own files are overruled at most, and never changed."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count

from cosal.core.errors import UnreadableImageError
from cosal.core.files import remove_empty_folders, write_atomically
from cosal.core.method import Photo
from cosal.formats.changes import check_unchanged
from cosal.formats.images import content_digest
from cosal.formats.layout import CORRECTIONS, LABELS
from cosal.formats.photos import read_photo
from cosal.runs.ledger import Binding, Ledger
from cosal.runs.records import StoredInstance, StoredRecord, StoredResult

DIGEST_SIDE = 640


def save_label(ledger: Ledger, record: StoredRecord, label: StoredResult | None) -> None:
    """Make a photo's label files say `label`, within a transaction."""
    root, table, usual = ledger.root, ledger.bindings, _usual_path(record.name)

    def bind(path: str, is_ours: bool, instances: tuple[StoredInstance, ...] = ()) -> None:
        place = record.name, record.group, record.digest or "", pixels
        table.set(path, Binding(path, content_digest(root / path), *place, is_ours, instances=instances))

    def current() -> dict[str, Binding]:
        return {
            key: each
            for key, each in table.rows.items()
            if (each.name, each.photo_digest) == (record.name, record.digest) and os.path.lexists(root / each.file)
        }

    pixels = next((each.pixels_digest for each in current().values()), "") or pixels_digest(record)
    # While the review was open, the user may have added or retouched a file.
    for path in {usual, *(each.file for each in current().values() if each.is_ours)}:
        known = table.rows.get(path)
        if os.path.lexists(root / path) and not (known and known.digest == content_digest(root / path)):
            bind(path, is_ours=False)
    ours = [key for key, each in current().items() if each.is_ours and not each.is_off]
    theirs = {key: each for key, each in current().items() if not each.is_ours}
    digest = label and label.label_digest
    needs_file = digest and all(each.digest != digest for each in theirs.values())
    for key, each in theirs.items():
        table.set(key, replace(each, is_off=each.is_off if needs_file else each.digest != digest))
    if label and needs_file:
        path = ours.pop() if ours else next(_free_paths(ledger, record.name, may_be_usual=not theirs))
        write_atomically(root / path, ledger.blob(label.mask))
        bind(path, is_ours=True, instances=label.instances * label.has_names)
    for path in ours:
        (root / path).unlink()
        table.set(path, None)


def follow_renames(ledger: Ledger) -> None:
    """Name each of a review's files after its photo again, so that `OUT/labels` still mirrors the input."""
    root, table = ledger.root, ledger.bindings

    def move(binding: Binding, path: str) -> Binding:
        # It is bound under both paths while it moves, so a crash loses nothing.
        with ledger.transaction():
            table.set(path, moved := replace(binding, file=path))
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / binding.file).rename(root / path)
        with ledger.transaction():
            table.set(binding.file, None)
        return moved

    misnamed = [
        each
        for each in table.rows.values()
        if each.is_ours and each.file.startswith(LABELS) and each.file != _usual_path(each.name)
    ]
    # Two photos may have swapped names, so all step aside first.
    aside = [
        move(each, next(_free_paths(ledger, each.name, may_be_usual=False)))
        for each in misnamed
        if content_digest(root / each.file) == each.digest
    ]
    taken = {each.name for each in table.rows.values() if not each.is_ours and os.path.lexists(root / each.file)}
    for each in aside:
        if each.name not in taken and not os.path.lexists(root / _usual_path(each.name)):
            move(each, _usual_path(each.name))
    for each in aside:
        remove_empty_folders(root, each.file)


def pixels_digest(record: StoredRecord) -> str:
    """Hash what a photo shows, whatever its tags. The hash is empty if the photo is not as its record says."""
    try:
        pixels = read_photo(record.source, DIGEST_SIDE).pixels
        check_unchanged(record)
    except UnreadableImageError:
        return ""
    return Photo(pixels).digest.hex()


def _usual_path(name: str) -> str:
    return f"{LABELS}/{name}.png"


def _free_paths(ledger: Ledger, name: str, may_be_usual: bool) -> Iterator[str]:
    spare = (f"{CORRECTIONS}/{name}{f'.{number}' * (number > 1)}.png" for number in count(1))
    return (
        path for path in chain([_usual_path(name)] * may_be_usual, spare) if not os.path.lexists(ledger.root / path)
    )
