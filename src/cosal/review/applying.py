"""Apply to group: mark a group's unlabelled photos again from the labels, and take the results worth taking."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cosal.core.errors import UsageError
from cosal.review.choosing import improved
from cosal.review.corrections import Corrections
from cosal.review.drafts import Draft
from cosal.review.predictor import Predictor
from cosal.runs.methods import DEFAULT_METHOD
from cosal.runs.pipeline import Failure
from cosal.runs.records import Packed, StoredRecord


class Application(NamedTuple):
    changed: Sequence[str]
    failures: Sequence[Failure]
    is_repeat: bool = False
    kept: int = 0
    """So many photos keep their earlier result, because it is the better bet."""


def apply_labels(corrections: Corrections, predictor: Predictor, group: str, method: str) -> Application:
    """Do nothing if the group's last step applied the same labels by the same method."""
    labels = [(each.name, each.labelled) for each in corrections.with_labels(group) if each.labelled]
    if not labels:
        raise UsageError("Correct or accept at least one photo of this group first.")
    shown = [(name, label.mask, label.instances) for name, label in labels]
    cause = hashlib.sha256(ascii((method, shown)).encode()).hexdigest()
    if (changed := corrections.applied(group, cause)) is not None:
        return Application(changed, [], is_repeat=True)
    corrections.finish_group(group)
    # The other methods take the object to be in every photo.
    records = [
        each for each in corrections.with_labels(group) if method == DEFAULT_METHOD or each.label or each.is_present
    ]
    outcomes = predictor.predict(
        records, [each.name for each in records if each.group == group and not each.label], method
    )
    results = {name: each for name, each in outcomes.items() if not isinstance(each, Failure)}
    failures = [each for each in outcomes.values() if isinstance(each, Failure)]
    kept = _better_as_they_are(corrections, group, records, results) if method == DEFAULT_METHOD else set()
    taken = {name: each for name, each in results.items() if name not in kept}
    # After a failure, another press should try again.
    return Application(corrections.apply(group, "" if failures else cause, taken), failures, kept=len(kept))


def _better_as_they_are(
    corrections: Corrections, group: str, records: Sequence[StoredRecord], results: Mapping[str, Packed | Draft]
) -> set[str]:
    """Another method's scores do not compare with the default's, so its results always give way."""
    sketch, usual = corrections.sketch, corrections.folder.plan.method
    old = {
        each.name: sketch(each.name, each.predicted)
        for each in records
        if each.name in results and each.predicted and (each.predicted.method or usual) == DEFAULT_METHOD
    }
    checked = [each for each in records if each.labelled and each.predicted]
    checked = [each for each in checked if each.group == group] or checked
    checks = [(sketch(each.name, each.labelled), sketch(each.name, each.predicted)) for each in checked]
    return old.keys() - improved(old, {name: sketch(name, results[name]) for name in old}, checks)
