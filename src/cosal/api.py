"""Find the common object in groups of photos."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.records import DEFAULT_CATEGORY, Group
from cosal.core.result import Result
from cosal.core.types import Array, Location
from cosal.core.workers import Progress, ignore_progress, threads_a_task
from cosal.formats.classes import check_distinct
from cosal.formats.examples import Examples
from cosal.formats.groups import find_groups, group_of
from cosal.formats.labels import Labels
from cosal.formats.models import Saved, arrays_digest, read_model, write_model
from cosal.formats.registry import DEFAULT_KINDS
from cosal.metrics.evaluation import Evaluation, score_folder
from cosal.runs import jobs
from cosal.runs.guidance import Guidance, Photos, Proposals
from cosal.runs.jobs import Request, Summary
from cosal.runs.marking import OnSkip
from cosal.runs.methods import DEFAULT_METHOD, METHODS, LoadedMethod
from cosal.runs.pipeline import Failure, Fitted, Task
from cosal.runs.results import with_categories

if TYPE_CHECKING:
    from cosal.metrics.detection import InstanceEvaluation

Classes = str | int | Collection[str | int]


class Detector(LoadedMethod):
    """A detector loads a method's networks once, and serves any number of groups."""

    def detect(
        self,
        photos: Photos,
        labels: Labels | None = None,
        *,
        label_class: Classes = (),
        example: Examples = (),
        all_classes: bool = False,
        discover: bool = False,
        proposals: Proposals | None = None,
        progress: Progress = ignore_progress,
    ) -> list[Result]:
        """Return a result for each photo of a list, in its order, or of a folder, where each subfolder is a group.

        A folder's unreadable photos are skipped with a warning. In a list they raise, since results go by position.
        `labels` is a folder, a COCO file, or masks by each photo's index, path or name.
        `example` gives pictures of the things to find. `all_classes` looks for every folder's object in every photo,
        and `discover` for every kind of object that recurs.
        `proposals` gives saliency maps of your own: by name, a folder or one map a photo.
        """
        guidance = Guidance(labels, _class_names(label_class), proposals, example, all_classes, discover)
        return self._mark(photos, self._tasks(_groups(photos, guidance), guidance), progress)

    def fit(
        self,
        photos: Photos,
        labels: Labels | None = None,
        *,
        label_class: Classes = (),
        example: Examples = (),
        all_classes: bool = False,
        discover: bool = False,
        progress: Progress = ignore_progress,
    ) -> Model:
        """Learn classes, in order to mark them in other photos: what each folder shares, or what the rest asks."""
        if METHODS[self.name].storage is None:
            raise UsageError(f"{self.name} marks only the photos that it was fitted on: use {DEFAULT_METHOD}")
        guidance = Guidance(labels, _class_names(label_class), None, example, all_classes, discover)
        groups = _groups(photos, guidance)
        is_tree = len(groups) > 1 and not guidance.search().for_labels(groups, bool(guidance.label_class)).learns
        [task] = self._tasks(groups, replace(guidance, all_classes=all_classes or is_tree))
        fitted, failures = self.pipeline(progress).fit(task)
        for failure in failures:
            _skip_or_raise(failure, photos)
        if not fitted.model:
            raise UsageError(
                "these photos share no object to learn: give at least two different ones that do, or a label"
            )
        learned = {each.name for each in fitted.model.sought if each}
        if missing := sorted({name for record in task.group.records for name in record.filed_under} - learned):
            raise UsageError(f"the photos of {missing[0]} share no object to learn: label one, or leave them out")
        if fitted.model.note:
            warnings.warn(fitted.model.note, stacklevel=2)
        return Model(self, Fitted(fitted.model.named(groups[0].records[0].category)))

    def _tasks(self, groups: Sequence[Group], guidance: Guidance, model: Fitted | None = None) -> list[Task]:
        search = guidance.search(model).for_labels(groups, bool(guidance.label_class))
        self.check(groups, search)
        return search.tasks(search.attach(groups), lambda record: not record.is_copy)

    def _mark(self, photos: Photos, tasks: Sequence[Task], progress: Progress) -> list[Result]:
        results, total = [], sum(len(task.wanted) for task in tasks)
        with closing(
            self.pipeline(progress).run(tasks, lambda record, result, *rest: with_categories(result, record))
        ) as outcomes:
            for done, outcome in enumerate(outcomes, 1):
                if isinstance(outcome, Failure):
                    _skip_or_raise(outcome, photos)
                else:
                    results.append(outcome)
                progress("marking", done, total)
        return results


@dataclass(frozen=True)
class Model:
    """A model holds one class or several. `Detector.fit` and `load` make one."""

    detector: Detector
    fitted: Fitted
    origin: str = DEFAULT_CATEGORY
    """This is the file that it was loaded from. Beside other classes, one without a name takes the file's."""

    @property
    def classes(self) -> list[str]:
        """Return its classes' names. The instances of a class without one take their photo's category."""
        return [name for name in self.fitted.model.names if name]

    def predict(self, photos: Photos, *, progress: Progress = ignore_progress) -> list[Result]:
        """Mark its classes in any photos, as `Detector.detect` takes them. No photo affects another's result."""
        tasks = self.detector._tasks(_groups(photos, Guidance()), Guidance(), self.fitted)
        return self.detector._mark(photos, tasks, progress)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a safetensors file. It replaces an earlier model, and no other file."""
        settings = self.detector.settings.model_dump()
        write_model(Path(path), Saved(self.detector.name, settings, self.arrays()))

    def arrays(self) -> dict[str, Array]:
        return self.fitted.model.to_arrays()

    def _named(self) -> Model:
        return replace(self, fitted=Fitted(self.fitted.model.named(Path(self.origin).stem)))


def load(
    path: Location | Sequence[Location], *, device: str = "auto", weights: Location | None = None, **settings: Any
) -> Model:
    """Open a saved model, or several as one. Of their settings, only `assume_present` can still be changed."""
    if not isinstance(path, str | PathLike):
        return _combined([load(each, device=device, weights=weights, **settings) for each in dict.fromkeys(path)])
    method, saved, arrays = read_model(Path(path))
    detector = Detector(method, device=device, weights=weights, **(saved | settings))
    if fixed := [
        name for name in settings if name != "assume_present" and getattr(detector.settings, name) != saved.get(name)
    ]:
        raise UsageError(f"{path} was fitted with {fixed[0]}={saved.get(fixed[0])}, which cannot change now")
    try:
        with threads_a_task(1):  # As when it was fitted, so that the sums come out the same.
            return Model(detector, Fitted(METHODS[method].restore(arrays)), str(path))
    except (KeyError, ValueError, IndexError, TypeError) as error:
        raise UsageError(f"{path} is damaged: {error}") from error


def _combined(models: Sequence[Model]) -> Model:
    if len(models) < 2:
        if not models:
            raise UsageError("no model was given")
        return models[0]
    first, *others = models = [each._named() for each in models]
    check_distinct((name, f"the model {each.origin}") for each in models for name in each.classes)
    for each in others:
        if each.detector.settings.model_dump()["quality"] != first.detector.settings.model_dump()["quality"]:
            raise UsageError(f"{first.origin} and {each.origin} were fitted at different qualities: fit one again")
    with threads_a_task(1):
        return replace(first, fitted=Fitted(first.fitted.model.joined(*(each.fitted.model for each in others))))


def detect(
    photos: Photos,
    method: str = DEFAULT_METHOD,
    *,
    labels: Labels | None = None,
    label_class: Classes = (),
    example: Examples = (),
    all_classes: bool = False,
    discover: bool = False,
    proposals: Proposals | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> list[Result]:
    """Load a `Detector` with `options`, and run it once."""
    return Detector(method, **options).detect(
        photos,
        labels,
        label_class=label_class,
        example=example,
        all_classes=all_classes,
        discover=discover,
        proposals=proposals,
        progress=progress,
    )


def run(
    inputs: Location | Sequence[Location],
    output: Location,
    predictor: Detector | Model | Sequence[Model] | None = None,
    *,
    save: str | Collection[str] = DEFAULT_KINDS,
    labels: Labels | None = None,
    label_class: Classes = (),
    example: Examples = (),
    all_classes: bool = False,
    discover: bool = False,
    proposals: Proposals | None = None,
    cluster: str | None = None,
    progress: Progress = ignore_progress,
    on_skip: OnSkip = lambda photo: None,
    **options: Any,
) -> Summary:
    """Mark every photo below `inputs`, as `cosal run` does. `options` are those of the formats to `save`."""
    paths = [Path(each) for each in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]
    predictor = _combined(predictor) if isinstance(predictor, Sequence) else predictor
    if isinstance(predictor, Model):
        predictor = predictor._named() if example or all_classes else predictor
        detector, fitted = predictor.detector, replace(predictor.fitted, digest=arrays_digest(predictor.arrays()))
    else:
        detector, fitted = predictor or Detector(), None
    guidance = Guidance(labels, _class_names(label_class), proposals, example, all_classes, discover)
    request = Request(save, options, progress, on_skip)
    return jobs.run(paths, Path(output), detector, fitted, guidance, cluster, request)


def export(
    output: Location,
    save: str | Collection[str],
    *,
    progress: Progress = ignore_progress,
    on_skip: OnSkip = lambda photo: None,
    **options: Any,
) -> Summary:
    """Add formats to a finished run, as `cosal export` does."""
    return jobs.export(Path(output), Request(save, options, progress, on_skip))


def rename(
    output: Location,
    names: Mapping[str, str],
    *,
    progress: Progress = ignore_progress,
    on_skip: OnSkip = lambda photo: None,
) -> Summary:
    """Give new names to the kinds that a run has discovered, as `cosal rename` does. Kinds of one name are merged."""
    return jobs.rename(Path(output), names, Request((), {}, progress, on_skip))


def evaluate(
    predictions: Location, truth: Location, *, progress: Progress = ignore_progress
) -> Evaluation | InstanceEvaluation:
    """Score maps or a run against a folder of true masks, or a run's instances against a COCO file."""
    if Path(truth).is_file():
        from cosal.runs.scoring import score_run

        return score_run(Path(predictions), Path(truth))
    return score_folder(Path(predictions), Path(truth), progress)


def _groups(photos: Photos, guidance: Guidance) -> list[Group]:
    if isinstance(photos, str | PathLike):
        return guidance.attach(find_groups([Path(photos)], guidance.skip()))
    # An array may also be a row of paths, or a stack of photos.
    is_one = isinstance(photos, Image.Image) or (isinstance(photos, np.ndarray) and photos.ndim not in (1, 4))
    sources: Any = [photos] if is_one else list(photos)
    if any(isinstance(each, str | PathLike) and Path(each).is_dir() for each in sources):
        return guidance.attach(find_groups(list(map(Path, sources)), guidance.skip()))
    return guidance.attach([group_of(sources)])


def _class_names(classes: Classes) -> list[str]:
    return [str(classes)] if isinstance(classes, str | int) else list(map(str, classes))


def _skip_or_raise(failure: Failure, photos: Photos) -> None:
    from_folder = bool(failure.record.group) or (isinstance(photos, str | PathLike) and Path(photos).is_dir())
    if not (from_folder and isinstance(failure.error, UnreadableImageError)):
        raise failure.error
    warnings.warn(f"skipped {failure.error}", stacklevel=4)
