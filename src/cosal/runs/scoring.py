"""Score the instances of a finished run against a COCO file."""

from pathlib import Path

from cosal.core.errors import UsageError
from cosal.formats.coco import read_truth
from cosal.formats.matching import PhotoIndex
from cosal.metrics.detection import Comparison, InstanceEvaluation, score_instances
from cosal.runs.folder import open_folder
from cosal.runs.plan import grouped


def score_run(root: Path, truth: Path) -> InstanceEvaluation:
    """Score every photo that `truth` lists. A photo that the run skipped has found nothing."""
    photos, classes = read_truth(truth)
    with open_folder(root, must_hold_run=True) as folder:
        folder.check_complete()
        index, comparisons = PhotoIndex(grouped(folder.in_order())), []
        for photo in photos:
            if (match := index.anywhere(photo.file_name, f"{truth} ({photo.file_name})")) is None:
                raise UsageError(f"{truth} lists {photo.file_name}, which is not in the run")
            record = folder.records[match.name]
            if record.result and record.result.shape != photo.shape:
                sizes = (" x ".join(map(str, shape[::-1])) for shape in (photo.shape, record.result.shape))
                raise UsageError(f"{truth} gives {photo.file_name} as {next(sizes)}, and the photo is {next(sizes)}")
            found = folder.marked(record).result.instances if record.result else []
            sought = folder.plan.categories if record.is_mixed else folder.plan.classes or [record.category]
            comparisons.append(Comparison(sought, found, photo.objects, photo.shape[0] * photo.shape[1]))
    return score_instances(comparisons, classes)
