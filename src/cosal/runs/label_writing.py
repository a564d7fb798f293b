"""Write a review's corrections as files. The user's own files are overruled at most, and never changed."""

import hashlib
import logging
import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from cosal.core.errors import UnreadableImageError
from cosal.core.files import remove_empty_folders, write_atomically
from cosal.core.instances import connected_instances
from cosal.core.maps import from_png
from cosal.core.method import Photo
from cosal.formats.changes import check_unchanged
from cosal.formats.companions import as_companion, companion_path, read_companion
from cosal.formats.images import content_digest
from cosal.formats.labelme import labelme_file, way_to_photo
from cosal.formats.layout import CORRECTIONS, LABELS
from cosal.formats.photos import read_photo
from cosal.runs.ledger import Binding, Ledger
from cosal.runs.records import StoredRecord, StoredResult, unpacked

DIGEST_SIDE = 640


def save_label(ledger: Ledger, record: StoredRecord, label: StoredResult | None) -> None:
    """Make a photo's label files say `label`, within a transaction."""
    root, table, usual = ledger.root, ledger.bindings, _usual_path(record.name)

    def bind(path: str, ours: StoredResult | None = None) -> None:
        binding = Binding(path, content_digest(root / path), record.name, record.group, record.digest or "", pixels)
        if ours:
            binding = replace(binding, is_ours=True, instances=ours.instances, is_reclassed=ours.is_reclassed)
        table.set(path, binding)

    def current() -> dict[str, Binding]:
        return {
            key: each
            for key, each in table.rows.items()
            if (each.name, each.photo_digest) == (record.name, record.digest) and os.path.lexists(root / each.file)
        }

    pixels = next((each.pixels_digest for each in current().values()), "") or pixels_digest(record)
    # While the review was open, the user may have added or retouched a file.
    masks = {usual, *(each.file for each in current().values() if each.is_ours)}
    edited = [path for path in masks if not (found := read_companion(root / path)) or found.is_edited]
    for path in (*masks, *(companion_path(Path(path)).as_posix() for path in edited)):
        known = table.rows.get(path)
        if os.path.lexists(root / path) and not (known and known.digest == content_digest(root / path)):
            bind(path)
    ours = [key for key, each in current().items() if each.is_ours and not each.is_off]
    theirs = {key: each for key, each in current().items() if not each.is_ours}
    digest = label and label.label_digest
    needs_file = label and digest and (all(i.digest != digest for i in theirs.values()) or _is_refined(ledger, label))
    for key, each in theirs.items():
        table.set(key, replace(each, is_off=each.is_off if needs_file else each.digest != digest))
    if label and needs_file:
        path = ours.pop() if ours else next(_free_paths(ledger, record.name, may_be_usual=not theirs))
        write_atomically(root / path, ledger.blob(label.mask))
        bind(path, label)
    for path in ours:
        _remove_companion(root / path)
        (root / path).unlink()
        table.set(path, None)


def write_companions(ledger: Ledger, names: Collection[str]) -> None:
    """Bring the LabelMe file beside each of these photos' corrections up to date, unless the user has edited it."""
    for binding in ledger.bindings.rows.values():
        if binding.name in names and binding.file.endswith(".png"):
            try:
                _write_companion(ledger, binding)
            except OSError as error:
                path = companion_path(ledger.root / binding.file)
                logging.getLogger(__name__).warning("%s cannot be written: %s", path, error.strerror)


def is_our_companion(ledger: Ledger, file: Path) -> bool:
    """Return whether a file only repeats what the ledger knows about a review's mask."""
    binding = ledger.bindings.rows.get(file.with_suffix(".png").relative_to(ledger.root).as_posix())
    companion = read_companion(file) if binding and binding.is_ours and file == companion_path(file) else None
    return bool(companion and not companion.is_edited)


def follow_renames(ledger: Ledger) -> None:
    """Name each of a review's files after its photo again, so that `OUT/labels` still mirrors the input."""
    root, table = ledger.root, ledger.bindings

    def move(binding: Binding, path: str) -> Binding:
        # It is bound under both paths while it moves, so a crash loses nothing.
        with ledger.transaction():
            table.set(path, moved := replace(binding, file=path))
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        _remove_companion(root / binding.file)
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


def _write_companion(ledger: Ledger, binding: Binding) -> None:
    mask, record = ledger.root.resolve() / binding.file, ledger.images.rows[binding.name]
    label, path = record.labelled, companion_path(mask)
    if not binding.is_ours:
        # Left beside a retouched mask, it would bring the old one back once that is deleted.
        if (old := read_companion(mask)) and not old.fits_its_mask():
            _remove_companion(mask)
    elif not (mask.exists() and binding.instances):
        _remove_companion(mask)
    elif label and label.label_digest == binding.digest and not binding.is_off:
        photo, old = way_to_photo(record.source, path), read_companion(path)
        recipe = hashlib.sha256(ascii((binding.digest, label.instances, record.category, photo)).encode()).hexdigest()
        if (not old.is_edited and old.recipe != recipe) if old else not os.path.lexists(path):
            instances = unpacked(record, label, True, ledger.blob).result.instances
            labelme = labelme_file(instances, label.shape, photo)
            write_atomically(path, as_companion(labelme, binding.digest, recipe, label.is_reclassed))


def _remove_companion(mask: Path) -> None:
    if (companion := read_companion(mask)) and not companion.is_edited:
        companion.file.unlink()


def _is_refined(ledger: Ledger, label: StoredResult) -> bool:
    """Return whether a label has the very bytes of a plain mask, and other objects than that mask's parts."""
    if not (label.label_digest or "").startswith(label.mask):
        return False
    parts, _ = connected_instances(from_png(ledger.blob(label.mask)) > 0)
    return label.has_names or sorted(each.box for each in parts) != sorted(each.box for each in label.instances)


def _usual_path(name: str) -> str:
    return f"{LABELS}/{name}.png"


def _free_paths(ledger: Ledger, name: str, may_be_usual: bool) -> Iterator[str]:
    spare = (f"{CORRECTIONS}/{name}{f'.{number}' * (number > 1)}.png" for number in count(1))
    return (
        path for path in chain([_usual_path(name)] * may_be_usual, spare) if not os.path.lexists(ledger.root / path)
    )
