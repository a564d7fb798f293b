"""Decide which photos teach which classes when a review marks a group again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cosal.core.records import Group
from cosal.runs.pipeline import Task
from cosal.runs.plan import Plan
from cosal.runs.records import StoredRecord
from cosal.runs.sample import OF_A_CLASS
from cosal.runs.search import with_reclassing


def task_for(plan: Plan, records: Sequence[StoredRecord], names: Sequence[str]) -> Task:
    """Return the task that marks the photos of these names, and learns from all of the records."""
    if plan.has_several_classes:
        # A discovery has filed its photos under their earlier kinds, which the labels may now correct.
        records = [replace(each, filed_under=()) for each in records] if plan.is_discovered else records
        group = Group("", _teachers(records, plan.is_discovered), is_search=True)
    else:
        group = with_reclassing(Group(records[0].group, tuple(records)))
    by_name = {each.name: each for each in (records if plan.has_several_classes else group.records)}
    return Task(group, [by_name[name] for name in names])


def _teachers(records: Sequence[StoredRecord], is_discovered: bool) -> tuple[StoredRecord, ...]:
    """Let the surest results stand in for the examples, models or discovery that the run learned its classes from."""
    taught = {name for each in records for name in each.filed_under}
    if not is_discovered:
        taught |= {name for each in records if each.label for name in each.label.categories}
    showing: dict[str, list[StoredRecord]] = defaultdict(list)
    for record in records:
        for name in {each.category for each in record.result.instances} if record.result and not record.label else ():
            showing[name].append(record)
    filed: dict[StoredRecord, tuple[str, ...]] = defaultdict(tuple)
    for name in sorted(showing.keys() - taught - {""}):
        photos = [each for each in showing[name] if each.main_category == name] or showing[name]
        for record in sorted(photos, key=lambda each: -(each.result.confidence if each.result else 0))[:OF_A_CLASS]:
            filed[record] += (name,)
    # The other photos of those classes stay out, or they would be learned as rivals.
    others = {record for name in showing.keys() - taught for record in showing[name]}
    return tuple(
        replace(each, filed_under=each.filed_under + filed[each]) if each in filed else each
        for each in records
        if each in filed or each.label or each.filed_under or not (is_discovered or each in others)
    )
