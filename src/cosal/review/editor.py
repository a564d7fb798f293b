"""The editor turns what the page asks for into steps on a photo's objects."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from cosal.core.errors import UsageError
from cosal.core.instances import Instance
from cosal.core.maps import shape_with_long_side
from cosal.core.types import Array
from cosal.formats.classes import class_key, tidy
from cosal.formats.drawings import ERASERS
from cosal.review import editing, regions
from cosal.review.catalogue import Catalogue, key_of
from cosal.review.corrections import ConflictError, Corrections
from cosal.review.editing import Mode, Objects
from cosal.review.outliner import Outliner
from cosal.runs.search import MOST_CLASSES

Coordinate = Annotated[float, Field(ge=-1, le=2)]
OFFSETS = {"undo": -1, "redo": 1}
POINTS = {"pick": (1, 2), "cut": (2,), "stroke": range(1, 20_001)}
PREVIEW_SIDE = 1024


class Edit(BaseModel):
    version: str
    action: Literal[
        "pick", "next guess", "take", "stroke", "cut", "delete", "merge", "reclass",
        "accept", "absent", "undo", "redo", "release",
    ]  # fmt: skip
    mode: Mode = "add"
    points: list[tuple[Coordinate, Coordinate]] = []
    """They run from 0 to 1 across the photo. A pick takes one point, or two corners of a box."""
    radius: float = Field(0.01, gt=0, le=0.5)
    keys: list[str] = []
    """They name the selected objects, or the near miss to take."""
    category: str = Field("", max_length=200)
    """This is the class of a new or reclassed object. By default, it is the photo's."""
    keeps_scores: bool = False
    """If so, the user has not seen the photo's other objects, which stay as doubtful as they were."""


class Pick(NamedTuple):
    name: str
    version: str
    """This is the photo's version after the pick."""
    is_step: bool
    edit: Edit
    guesses: Array


class Editor:
    def __init__(self, corrections: Corrections, catalogue: Catalogue, outliner: Outliner) -> None:
        self._corrections, self._catalogue, self._outliner = corrections, catalogue, outliner
        self._last_pick: Pick | None = None

    def can_guess(self, name: str, version: str) -> bool:
        return self._last_pick is not None and self._last_pick[:2] == (name, version)

    def preview(self, name: str, edit: Edit) -> Instance | None:
        """Return what a pick outlines, at a size that costs the same on any photo."""
        shape = shape_with_long_side(self._catalogue.shape(name), PREVIEW_SIDE)
        return regions.of_logits(self._guesses(name, edit)[0], shape)

    def perform(self, name: str, edit: Edit) -> None:
        corrections, version = self._corrections, edit.version
        match edit.action:
            case "undo" | "redo":
                corrections.travel(name, version, OFFSETS[edit.action])
            case "release":
                corrections.release(name, version)
            case "pick":
                self._use(Pick(name, version, False, edit, self._guesses(name, edit)))
            case "take":
                self._take(name, edit)
            case "next guess":
                if not (self._last_pick and self.can_guess(name, version)):
                    raise UsageError("Another outline can only follow a click.")
                self._use(self._last_pick._replace(guesses=np.roll(self._last_pick.guesses, -1, axis=0)))
            case _:
                accepts = edit.action in ("accept", "absent")
                change = self._change(name, edit)
                corrections.correct(name, version, change, accepts=accepts, keeps_scores=edit.keeps_scores)

    def _change(self, name: str, edit: Edit) -> Callable[[Objects], Objects]:
        shape = self._catalogue.shape(name)

        def change(objects: Objects) -> Objects:
            match edit.action:
                case "stroke" if stroke := regions.of_stroke(_points(edit), edit.radius, shape):
                    if edit.mode == "remove":
                        return editing.erased(objects, stroke)
                    return editing.painted(objects, self._in_class(stroke, name, edit), _selected(objects, edit))
                case "cut" if line := regions.of_stroke(_points(edit), 0, shape):
                    return editing.cut(objects, line, _points(edit))
                case "delete":
                    return editing.deleted(objects, _selected(objects, edit, least=1))
                case "merge":
                    return editing.merged(objects, _selected(objects, edit, least=2))
                case "reclass":
                    return editing.reclassed(objects, _selected(objects, edit, least=1), self._class(name, edit))
            return [] if edit.action == "absent" else objects

        return change

    def _guesses(self, name: str, edit: Edit) -> Array:
        points = np.sort(_points(edit).clip(0, 1), axis=0)
        found = self._outliner.guesses(self._corrections.records[name], tuple(map(tuple, points.tolist())))
        # A box says how much is meant, whatever is marked there already.
        mode = "only" if len(points) == 2 and edit.mode == "add" else edit.mode
        return editing.rank_guesses(self._corrections.objects(name), *found, mode)

    def _take(self, name: str, edit: Edit) -> None:
        [wanted, *_] = _selected(self._catalogue.near_misses(name), edit, least=1)
        corners = np.reshape(wanted.box, (2, 2)) / wanted.shape[::-1]
        guesses, _ = self._outliner.guesses(self._corrections.records[name], tuple(map(tuple, corners.tolist())))
        added = edit.model_copy(update={"mode": "add", "keys": [], "category": wanted.category})
        self._use(Pick(name, edit.version, False, added, editing.closest_guess_first(guesses, wanted)))

    def _use(self, pick: Pick) -> None:
        name, version, is_step, edit, guesses = self._last_pick = pick  # Even if this guess changes nothing.
        region = regions.of_logits(guesses[0], self._catalogue.shape(name))

        def change(objects: Objects) -> Objects:
            if region is None:
                return objects
            new = region if edit.mode in ("remove", "split") else self._in_class(region, name, edit)
            return editing.with_outline(objects, new, edit.mode, _selected(objects, edit))

        self._last_pick = pick._replace(
            version=self._corrections.correct(name, version, change, amend=is_step), is_step=True
        )

    def _in_class(self, region: Instance, name: str, edit: Edit) -> Instance:
        return replace(region, category=self._class(name, edit))

    def _class(self, name: str, edit: Edit) -> str:
        """Return the class that an edit names, in the spelling that the run has for it."""
        known = {class_key(each): each for each in self._corrections.folder.plan.categories}
        if not (category := tidy(edit.category) or self._catalogue.usual_class(name)):
            raise UsageError("Choose a class for the new object first.")
        if category in ERASERS:
            raise UsageError(f"{category} cannot be a class, since LabelMe takes it for background.")
        if class_key(category) not in known and len(known) >= MOST_CLASSES:
            raise UsageError(f"A run has at most {MOST_CLASSES} classes.")
        return known.get(class_key(category), category)


def _points(edit: Edit) -> Array:
    if len(edit.points) not in POINTS.get(edit.action, ()):
        raise UsageError(f"a {edit.action} cannot have {len(edit.points)} points")
    return np.array(edit.points)


def _selected(objects: Objects, edit: Edit, least: int = 0) -> list[Instance]:
    selected = [each for each in objects if key_of(each) in edit.keys]
    if len(set(edit.keys)) < least:
        raise UsageError("Select an object first." if least == 1 else "Select two objects or more, with Shift.")
    if len(selected) < least:
        raise ConflictError("That object has changed meanwhile, so your last step was not saved.")
    return selected
