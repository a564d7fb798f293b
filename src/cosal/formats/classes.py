"""Compare class names, read the tables that name a mask's classes, and name groups after their labels."""

import csv
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cosal.core.errors import UsageError
from cosal.core.records import Group, ImageRecord

BACKGROUND = "background"
ROBOFLOW_TABLE = "_classes.csv"

ClassTable = Mapping[str, str]
"""It gives the class name for a mask's number or `#rrggbb` colour."""


def tidy(name: str) -> str:
    """Return a name in composed Unicode, without stray or invisible spaces."""
    return " ".join(re.sub("[\0\u200b\u2060\ufeff]", "", unicodedata.normalize("NFC", name)).split())


def class_key(name: str) -> str:
    """Return what every spelling of one class has in common."""
    return tidy(unicodedata.normalize("NFKC", name).casefold())


def is_value(name: str) -> bool:
    """Return whether a class is only a number or a colour."""
    return bool(re.fullmatch(r"-?[0-9]+|#[0-9a-f]{6}", class_key(name)))


def check_distinct(classes: Iterable[tuple[str, str]]) -> None:
    """Refuse two classes of one name. Each comes with what a message calls its source."""
    origins: dict[str, str] = {}
    for name, origin in classes:
        if (key := class_key(name)) in origins:
            raise UsageError(
                f"two classes are called {name}, from {origins[key]} and from {origin}: rename one, or give both as one"
            )
        origins[key] = origin


def read_class_table(folder: Path) -> ClassTable:
    """Return what CVAT's `labelmap.txt` or Roboflow's `_classes.csv` in a folder says, if there is one."""
    table = {}
    lines = (re.match(r"([^#:][^:]*):\s*(\d+),\s*(\d+),\s*(\d+)", line) for line in read_lines(folder / "labelmap.txt"))
    for number, line in enumerate(filter(None, lines)):
        table[str(number)] = table["#" + "".join(f"{int(each):02x}" for each in line.groups()[1:])] = tidy(line[1])
    rows = list(csv.reader(read_lines(folder / ROBOFLOW_TABLE), skipinitialspace=True))
    if rows and [class_key(cell) for cell in rows[0]] == ["pixel value", "class"]:
        table |= {row[0].strip(): tidy(row[1]) for row in rows[1:] if len(row) > 1}
    return table


def with_label_categories(groups: Sequence[Group]) -> list[Group]:
    """Give each class one spelling, and each group the name of the one class that its labels show.

    A group whose labels name no class follows the others of its category, as `val/cat` follows `train/cat`.
    """
    uses = Counter(name for group in groups for name in _names(group))
    if not uses:
        return list(groups)
    # The commonest spelling comes last and wins. In a tie, lower case does.
    spellings = {class_key(name): name for name in sorted(uses, key=lambda name: (uses[name], name))}
    shown = [{spellings[class_key(name)] for name in set(_names(group, reclassed=False))} for group in groups]
    by_category: dict[str, set[str]] = defaultdict(set)
    for group, names in zip(groups, shown, strict=True):
        for category in {record.category for record in group.records}:
            by_category[class_key(category)] |= names

    def renamed(record: ImageRecord, own: set[str]) -> ImageRecord:
        key, label = class_key(record.category), record.label
        names = own or by_category[key]
        if label and label.instances:
            spelt = (replace(each, category=spellings.get(class_key(each.category), "")) for each in label.instances)
            label = replace(label, instances=tuple(spelt))
        category = min(names) if len(names) == 1 else spellings.get(key, record.category)
        return (
            record
            if (category, label) == (record.category, record.label)
            else replace(record, category=category, label=label)
        )

    return [
        Group(group.name, tuple(renamed(record, names) for record in group.records))
        for group, names in zip(groups, shown, strict=True)
    ]


def _names(group: Group, reclassed: bool = True) -> Iterable[str]:
    labels = (each.label for each in group.records if each.label and (reclassed or not each.label.is_reclassed))
    return (each.category for label in labels for each in label.instances if each.category)


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8-sig").splitlines() if path.is_file() else []
    except (OSError, UnicodeError) as error:
        raise UsageError(f"{path} cannot be read as UTF-8 text: {error}") from error
