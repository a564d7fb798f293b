"""A search looks for named classes in every photo of a run, where a plain run finds each group's own object."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from cosal.core.errors import UsageError
from cosal.core.instances import main_category, union
from cosal.core.records import Group, ImageRecord, Label, with_each
from cosal.formats.classes import check_distinct, class_key
from cosal.runs.pipeline import Fitted, Task
from cosal.runs.records import StoredRecord
from cosal.runs.sample import digests_of

MOST_CLASSES = 254  # With the background and a void, they fill an 8-bit class map.


@dataclass(frozen=True)
class Search:
    model: Fitted | None = None
    examples: Sequence[ImageRecord] = ()
    all_classes: bool = False
    discover: bool = False
    by_labels: bool = False
    """It is true if the labels tell several classes apart."""
    follows_reclassing: bool = False
    """If so, a plain run searches a folder for the classes that a review has given to objects in it."""

    def __post_init__(self) -> None:
        if self.discover and (self.model or self.examples or self.all_classes):
            raise UsageError("--discover finds classes by itself: leave out --model, --example and --all-classes")

    @property
    def learns(self) -> bool:
        """Return whether one model is fitted for the whole run."""
        return bool(self.examples or self.all_classes or self.discover or self.by_labels)

    def for_labels(self, groups: Sequence[Group], are_joined: bool) -> Search:
        """Return it with what the labels ask for. A given model learns nothing from them."""
        given = ([each for each in group.records if not _is_reclassed(each)] for group in groups)
        is_several = any(len(_label_classes(records)) > 1 for records in given)
        return replace(self, by_labels=is_several and not (are_joined or self.model or self.discover))

    def classes(self, groups: Sequence[Group]) -> tuple[str, ...]:
        """Return the names that are looked for in every photo, as far as they are known ahead."""
        records = [record for group in groups for record in group.records]
        folders = {each.category for each in records if self.all_classes and each.digest != ""}
        given = {*(self.model.model.names if self.model else ()), *(each.category for each in self.examples)}
        known = _spellings(folders | given)
        for group in groups:  # A folder whose labels tell other classes apart is none itself.
            if len(shown := _spellings(_label_classes(group.records))) > 1 and shown.keys().isdisjoint(known):
                folders -= {each.category for each in group.records}
        sources = {
            "a model": set(self.model.model.names) - {""} if self.model else set(),
            "an example": {each.category for each in self.examples},
            "a folder": folders,
        }
        if "" in folders:
            raise UsageError("all_classes takes its classes from folders, and a list of photos has none")
        check_distinct((name, origin) for origin, names in sources.items() for name in _spellings(names).values())
        labelled = _label_classes(records) if self.learns and not self.discover else set()
        names = _spellings(labelled) | _spellings(set().union(*sources.values()))
        if len(names) > MOST_CLASSES:
            raise UsageError(f"a run looks for at most {MOST_CLASSES} classes at once, and this one has {len(names)}")
        return tuple(sorted(names.values()))

    def attach(self, groups: Sequence[Group]) -> list[Group]:
        """Say of each photo which classes it teaches, and whether its folder's name is one of them."""
        classes = self.classes(groups)
        spelt = _spellings(set(classes))

        def attached(record: ImageRecord) -> ImageRecord:
            label = record.label
            if label and label.instances:
                named = (replace(i, category=spelt.get(class_key(i.category), i.category)) for i in label.instances)
                record = replace(record, label=replace(label, instances=tuple(named)))
            own = spelt.get(class_key(record.category)) or (classes[0] if len(classes) == 1 else None)
            is_filed = self.all_classes and class_key(record.category) in spelt
            filed_under = own if is_filed else _named_kind(record) if self.discover else ""
            return replace(
                record,
                category=own or record.category,
                is_mixed=not is_filed and len(classes) != 1,
                filed_under=(filed_under,) if filed_under else (),
            )

        if not (classes or self.discover):
            return list(groups)
        groups = with_each(groups, attached)
        return _with_copies(groups) if self.all_classes else groups

    def tasks(
        self, groups: Sequence[Group], is_wanted: Callable[[ImageRecord], bool] = lambda each: True
    ) -> list[Task]:
        if not self.learns:
            if self.follows_reclassing and not self.model:
                groups = list(map(with_reclassing, groups))
            tasks = [Task(group, list(filter(is_wanted, group.records)), self.model) for group in groups]
            return [task for task in tasks if task.wanted]
        records = [record for group in groups for record in group.records]
        whole = Group("", (*self.examples, *records), is_search=True)
        wanted = list(filter(is_wanted, records))
        return [Task(whole, wanted, known=self.model, discover=self.discover)] if wanted else []

    def recipe(self) -> list[object]:
        """Return what its results depend on, beside the photos and their labels, as JSON values."""
        examples = sorted(
            [each.category, each.digest, ascii(each.label.instances)] for each in self.examples if each.label
        )
        return [
            self.model and self.model.digest,
            *([examples, self.all_classes, self.discover, self.by_labels] * self.learns),
        ]


def with_reclassing(group: Group) -> Group:
    """Return a plain run's group as a search of its own, if a review has given another class to any object in it."""
    if not any(map(_is_reclassed, group.records)):
        return group
    own = group.records[0].category
    shown = [{name or own for name in each.label.categories} for each in group.records if each.label]
    # As with `--all-classes`, a folder whose labels tell other classes apart is none itself.
    is_class = max(map(len, shown)) == 1 or any(own in each for each in shown)
    records = (replace(each, filed_under=(own,)) if is_class and not each.label else each for each in group.records)
    return Group(group.name, tuple(records), is_search=True)


def _is_reclassed(record: ImageRecord) -> bool:
    return bool(record.label and record.label.is_reclassed)


def _label_classes(records: Sequence[ImageRecord]) -> set[str]:
    return {each.category for record in records if record.label for each in record.label.instances if each.category}


def _named_kind(record: ImageRecord) -> str:
    """Return what the user calls a photo's kind: in its label, or by renaming it in an earlier run."""
    labelled = main_category(record.label.instances) if record.label else ""
    return labelled or (record.kind if isinstance(record, StoredRecord) else "")


def _spellings(names: set[str]) -> dict[str, str]:
    return {class_key(name): name for name in sorted(names)}


def _with_copies(groups: Sequence[Group]) -> list[Group]:
    """Let one of each set of identical files stand for all, with the classes and the labels of all."""
    records = [record for group in groups for record in group.records]
    sets, changed = defaultdict(list), {}
    for record, digest in zip(records, digests_of(records), strict=True):
        sets[digest].append(record)
    for digest, same in sets.items():
        if digest and len(same) > 1:
            # A copy of a validation or test photo must not be trained on.
            first, *copies = sorted(same, key=lambda each: (not each.label, each.split not in ("val", "test")))
            filed_under = tuple(sorted({name for each in same for name in each.filed_under}))
            for each in copies:
                changed[each] = replace(each, digest=digest, filed_under=filed_under, is_copy=True)
            changed[first] = replace(first, digest=digest, filed_under=filed_under, label=_joined_label(same))
    return with_each(groups, lambda record: changed.get(record, record))


def _joined_label(same: Sequence[ImageRecord]) -> Label | None:
    labelled = [(each.label, each.category) for each in same if each.label]
    instances = [each for label, category in labelled for each in label.named(category).instances]
    if len(labelled) < 2 or not instances:
        return labelled[0][0] if labelled else None
    instances = list(dict.fromkeys(filter(None, (each.resized(instances[0].shape) for each in instances))))
    return Label.of(union(instances, instances[0].shape), instances)
