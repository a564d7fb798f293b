"""Find the common object in groups of photos."""

import logging
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.method import Method
from cosal.core.records import Group
from cosal.core.result import Result
from cosal.core.types import Array, Source
from cosal.core.workers import Progress, ignore_progress, threads_a_task
from cosal.formats.groups import Skip, find_groups, group_of, with_proposals
from cosal.formats.labels import Labels, with_labels
from cosal.formats.layout import holds_outputs
from cosal.formats.models import Saved, read_model, write_model
from cosal.networks.decoding import descriptors_digest
from cosal.networks.placement import Placement, checked_device, choose_device
from cosal.runs.methods import METHODS, load_method, parse_settings
from cosal.runs.pipeline import Failure, Fitted, Pipeline, Task

DEFAULT_METHOD = "consensus"

Photos = str | PathLike[str] | Sequence[Source]
Proposals = Mapping[str, Photos]


@dataclass(frozen=True)
class Guidance:
    """What a user gives beside the photos."""

    labels: Labels | None = None
    label_class: Collection[str] = ()
    proposals: Proposals | None = None

    def paths(self) -> set[Path]:
        named = [self.labels, *(self.proposals or {}).values()]
        return {Path(each).resolve() for each in named if isinstance(each, str | PathLike)}

    def skip(self) -> Skip:
        """What prunes the folders that hold no photos: these ones, and any run's outputs."""
        folders = self.paths()
        return lambda folder: folder.resolve() in folders or holds_outputs(folder)

    def attach(self, groups: Sequence[Group]) -> list[Group]:
        attached = with_proposals(groups, self.proposals) if self.proposals else list(groups)
        if self.labels is not None:
            return with_labels(attached, self.labels, self.label_class, holds_outputs)
        if self.label_class:
            raise UsageError("a label class was chosen, but no labels were given")
        return attached


class Detector:
    """A method with its networks, loaded once on first use, that serves any number of groups."""

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        *,
        device: str = "auto",
        weights: str | PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        """`weights` is a folder that `cosal download --weights` filled. Other keywords are the method's settings."""
        self.name = method
        self.settings = parse_settings(method, settings)
        self.device, self.weights = checked_device(device), None if weights is None else Path(weights)

    @cached_property
    def placement(self) -> Placement:
        """Chosen late, because with a cluster it is the workers that need the device."""
        return Placement(choose_device(self.device), self.weights)

    @cached_property
    def method(self) -> Method[Any, Any]:
        return load_method(self.name, self.settings, self.placement)

    def detect(
        self,
        photos: Photos,
        labels: Labels | None = None,
        *,
        label_class: str | int | Collection[str | int] = (),
        proposals: Proposals | None = None,
        progress: Progress = ignore_progress,
    ) -> list[Result]:
        """One result for each photo of a list, in its order, or of a folder, where each subfolder is a group.

        A folder's unreadable photos are skipped with a warning. In a list they raise, since results go by position.
        `labels` is a folder, a COCO file, or masks by each photo's index, path or name.
        `proposals` gives saliency maps of your own: by name, a folder or one map a photo.
        """
        groups = _groups(photos, Guidance(labels, class_names(label_class), proposals))
        self.check(groups)
        return self._mark(photos, [Task(group, group.records) for group in groups], progress)

    def fit(
        self,
        photos: Photos,
        labels: Labels | None = None,
        *,
        label_class: str | int | Collection[str | int] = (),
        progress: Progress = ignore_progress,
    ) -> "Model":
        """Learn what one group's photos share, in order to mark it in others."""
        if METHODS[self.name].storage is None:
            raise UsageError(f"{self.name} marks only the photos that it was fitted on: use {DEFAULT_METHOD}")
        groups = _groups(photos, Guidance(labels, class_names(label_class)))
        if len(groups) > 1:
            raise UsageError(
                f"a model learns from one group, and {photos} holds {len(groups)}: name one of its folders"
            )
        self.check(groups)
        fitted, failures = Pipeline(self.method, progress).fit(groups[0])
        for failure in failures:
            _skip_or_raise(failure, photos)
        if not fitted.model:
            raise UsageError("these photos share no object to learn: give at least two different ones, or a label")
        return Model(self, fitted)

    def check(self, groups: Sequence[Group]) -> None:
        """Refuse what would fail later."""
        limit = self.settings.largest_group
        self.settings.check_proposals(list(groups[0].records[0].proposals))
        for group in groups:
            self.settings.check_labels(group)
            if limit is not None and len(group.records) > limit:
                raise UsageError(
                    f"{self.name} takes at most {limit} photos a group, and "
                    f"{group.title} has {len(group.records)}: split it into folders"
                )
        if not METHODS[self.name].learns_from_labels and any(
            record.label for each in groups for record in each.records
        ):
            logging.getLogger(__name__).warning(
                "%s does not learn from labels: they change only their own photos", self.name
            )

    def _mark(self, photos: Photos, tasks: Sequence[Task], progress: Progress) -> list[Result]:
        results, total = [], sum(len(task.wanted) for task in tasks)
        with closing(Pipeline(self.method, progress).run(tasks, lambda record, result, *rest: result)) as outcomes:
            for done, outcome in enumerate(outcomes, 1):
                if isinstance(outcome, Failure):
                    _skip_or_raise(outcome, photos)
                else:
                    results.append(outcome)
                progress("marking", done, total)
        return results


@dataclass(frozen=True)
class Model:
    """What a group had in common. `Detector.fit` and `load` make one."""

    detector: Detector
    fitted: Fitted

    def predict(self, photos: Photos, *, progress: Progress = ignore_progress) -> list[Result]:
        """Mark the object in any photos, as `Detector.detect` takes them. No photo affects another's result."""
        tasks = [Task(group, group.records, self.fitted) for group in _groups(photos, Guidance())]
        return self.detector._mark(photos, tasks, progress)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a safetensors file. It replaces an earlier model, and no other file."""
        settings = self.detector.settings.model_dump()
        write_model(Path(path), Saved(self.detector.name, settings, descriptors_digest(), self.arrays()))

    def arrays(self) -> dict[str, Array]:
        return self.fitted.model.to_arrays()


def load(
    path: str | PathLike[str], *, device: str = "auto", weights: str | PathLike[str] | None = None, **settings: Any
) -> Model:
    """Open a saved model. Of its settings, only `assume_present` can still be changed."""
    method, saved, descriptors, arrays = read_model(Path(path))
    if descriptors != descriptors_digest():
        raise UsageError(f"{path} was fitted under other decoder weights than these: fit it again")
    detector = Detector(method, device=device, weights=weights, **(saved | settings))
    if fixed := [
        name for name in settings if name != "assume_present" and getattr(detector.settings, name) != saved.get(name)
    ]:
        raise UsageError(f"{path} was fitted with {fixed[0]}={saved.get(fixed[0])}, which cannot change now")
    try:
        with threads_a_task(1):  # As when it was fitted, so that the sums come out the same.
            return Model(detector, Fitted(METHODS[method].restore(arrays)))
    except (KeyError, ValueError, IndexError, TypeError) as error:
        raise UsageError(f"{path} is damaged: {error}") from error


def detect(
    photos: Photos,
    method: str = DEFAULT_METHOD,
    *,
    labels: Labels | None = None,
    label_class: str | int | Collection[str | int] = (),
    proposals: Proposals | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> list[Result]:
    """Load a `Detector` with `options`, and run it once."""
    return Detector(method, **options).detect(
        photos, labels, label_class=label_class, proposals=proposals, progress=progress
    )


def _groups(photos: Photos, guidance: Guidance) -> list[Group]:
    if isinstance(photos, str | PathLike):
        return guidance.attach(find_groups([Path(photos)], guidance.skip()))
    # An array may also be a row of paths, or a stack of photos.
    is_one = isinstance(photos, Image.Image) or (isinstance(photos, np.ndarray) and photos.ndim not in (1, 4))
    sources: Any = [photos] if is_one else list(photos)
    return guidance.attach([group_of(sources)])


def class_names(classes: str | int | Collection[str | int]) -> list[str]:
    return [str(classes)] if isinstance(classes, str | int) else list(map(str, classes))


def _skip_or_raise(failure: Failure, photos: Photos) -> None:
    from_folder = isinstance(photos, str | PathLike) and Path(photos).is_dir()
    if not (from_folder and isinstance(failure.error, UnreadableImageError)):
        raise failure.error
    warnings.warn(f"skipped {failure.error}", stacklevel=4)
