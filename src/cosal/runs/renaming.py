"""Rename and merge the kinds that a run has discovered, without looking at any photo again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cosal.core.errors import UsageError
from cosal.formats.classes import class_key, tidy
from cosal.formats.exports import FORMATS
from cosal.runs.folder import RunFolder
from cosal.runs.records import StoredInstance, StoredResult


def rename_kinds(folder: RunFolder, wanted: Mapping[str, str]) -> None:
    """Change names in every result, label and history. Each photo keeps its kind's name for later runs."""
    names, ledger = _checked(folder, wanted), folder.ledger

    def renamed(result: StoredResult | None) -> StoredResult | None:
        return result and replace(
            result, instances=each_renamed(result.instances), near_misses=each_renamed(result.near_misses)
        )

    def each_renamed(instances: Sequence[StoredInstance]) -> tuple[StoredInstance, ...]:
        return tuple(replace(each, category=names.get(each.category, each.category)) for each in instances)

    with ledger.transaction():
        for record in folder.in_order():
            kind = names.get(record.main_category) or names.get(record.kind, record.kind)
            folder.update(
                record.name, predicted=renamed(record.predicted), labelled=renamed(record.labelled), kind=kind
            )
            # Pictures show no names, so they stay as they are.
            pictures = {each: done for each, done in record.exports.items() if not FORMATS[each].is_data_set}
            folder.update(record.name, exports={**pictures, **folder.records[record.name].exports})
        for table in (ledger.photo_histories, ledger.group_histories):
            for key, history in list(table.rows.items()):
                table.set(key, history.with_each(renamed))
        for key, binding in list(ledger.bindings.rows.items()):
            ledger.bindings.set(key, replace(binding, instances=each_renamed(binding.instances)))
        folder.name_classes()


def _checked(folder: RunFolder, wanted: Mapping[str, str]) -> dict[str, str]:
    """Return the new name of each kind that is renamed, or that another is merged into."""
    if not folder.plan.is_discovered:
        raise UsageError(f"{folder.root} is not from a run with --discover: rename its folders, labels or examples")
    kinds = {class_key(name): name for name in folder.plan.categories}
    if unknown := [old for old in wanted if class_key(old) not in kinds]:
        raise UsageError(f"{folder.root} has no kind {unknown[0]!r}: choose from {', '.join(kinds.values())}")
    spellings = {class_key(new): tidy(new) for new in wanted.values()}
    if "" in spellings:
        raise UsageError("a kind's name cannot be empty")
    merged_into = {kinds[key]: name for key, name in spellings.items() if key in kinds}
    return merged_into | {kinds[class_key(old)]: spellings[class_key(new)] for old, new in wanted.items()}
