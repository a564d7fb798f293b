"""Find the common object in groups of photos."""

import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from cosal.edges.enlarge import enlarge
from cosal.errors import UnreadableImageError, UsageError
from cosal.maps import mask_to_box, resize
from cosal.methods.protocol import Method
from cosal.methods.registry import load_method, parse_settings
from cosal.networks.placement import Placement, choose_device
from cosal.outputs.run_folder import holds_outputs
from cosal.reading.groups import find_groups, group_of, with_proposals
from cosal.reading.masks import read_map
from cosal.reading.photos import read_photo
from cosal.values import Entry, Group, Map, Photo, Pixels, Prediction, Result, Shape, Source
from cosal.workers import Progress, Workers, ignore_progress

DEFAULT_METHOD = "consensus"
PLAIN_ENLARGEMENT = 2  # Up to this factor, a second look at the photo would not move an edge by a pixel.

Photos = str | PathLike[str] | Sequence[Source]
Proposals = Mapping[str, Photos]
Delivered = TypeVar("Delivered")


@dataclass(frozen=True)
class _Encoded:
    shape: Shape
    digest: bytes
    encoding: Any
    """None for a photo of one flat colour, which shows no object."""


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
        self._placement = Placement(choose_device(device), None if weights is None else Path(weights))
        self._method: Method[Any, Any] | None = None

    @property
    def method(self) -> Method[Any, Any]:
        if self._method is None:
            self._method = load_method(self.name, self.settings, self._placement)
        return self._method

    def detect(
        self, photos: Photos, *, proposals: Proposals | None = None, progress: Progress = ignore_progress
    ) -> list[Result]:
        """One result for each photo of a list, in its order, or of a folder, where each subfolder is a group.

        A folder's unreadable photos are skipped with a warning. In a list they raise, since results go by position.
        `proposals` gives the `saef` methods more saliency maps to fuse: by name, a folder or one map a photo.
        """
        if isinstance(photos, Image.Image) or (isinstance(photos, np.ndarray) and photos.ndim < 4):
            photos = [photos]
        from_folder = isinstance(photos, str | PathLike) and Path(photos).is_dir()
        groups = (
            find_groups([Path(photos)], holds_outputs)
            if isinstance(photos, str | PathLike)
            else [group_of(list(photos))]
        )
        results = []
        with closing(self.process(self.prepare(groups, proposals), lambda entry, result: result, progress)) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, Result):
                    results.append(outcome)
                elif from_folder:
                    warnings.warn(f"skipped {outcome}", stacklevel=2)
                else:
                    raise outcome
        return results

    def prepare(self, groups: Sequence[Group], proposals: Proposals | None = None) -> list[Group]:
        """Match the user's maps to the photos, load the networks, and refuse what would fail later."""
        groups = with_proposals(groups, proposals or {})
        self.settings.check_proposals(list(proposals or {}))
        limit = self.method.largest_group
        for group in groups:
            if limit is not None and len(group.entries) > limit:
                raise UsageError(
                    f"{self.name} takes at most {limit} photos a group, and "
                    f"{group.name or 'the input'} has {len(group.entries)}: split it into folders"
                )
        return groups

    def process(
        self, groups: Sequence[Group], deliver: Callable[[Entry, Result], Delivered], progress: Progress
    ) -> Generator[Delivered | UnreadableImageError, None, None]:
        """Yield one outcome a photo, in order. `deliver` runs on the workers, so that writing overlaps the rest."""
        # One stream for all groups, so that the next group's first photos keep the cores busy during a fit.
        entries = [entry for group in groups for entry in group.entries]
        with closing(Workers().map("", self._encode, entries)) as stream:
            for group in groups:
                encoded: list[_Encoded | UnreadableImageError] = []
                for _ in group.entries:
                    progress("reading", len(encoded), len(group.entries))
                    encoded.append(next(stream))
                yield from self._mark(group, encoded, deliver, Workers(progress))

    def _mark(
        self,
        group: Group,
        encoded: Sequence[_Encoded | UnreadableImageError],
        deliver: Callable[[Entry, Result], Delivered],
        workers: Workers,
    ) -> Iterator[Delivered | UnreadableImageError]:
        method = self.method
        # Going by content makes the result independent of order and names, and counts a duplicate once.
        distinct = {e.digest: e.encoding for e in encoded if isinstance(e, _Encoded) and e.encoding is not None}
        model = method.fit([distinct[digest] for digest in sorted(distinct)], workers) if distinct else None

        def finish(index: int) -> Delivered | UnreadableImageError:
            entry, item = group.entries[index], encoded[index]
            if isinstance(item, UnreadableImageError):
                return item
            prediction = _NOTHING if item.encoding is None else method.predict(model, item.encoding)
            try:
                return deliver(entry, _full_size_result(prediction, entry, item.shape, group.name))
            except UnreadableImageError as error:  # A large photo is read a second time, and may be gone by then.
                return error

        yield from workers.map("marking", finish, range(len(encoded)))

    def _encode(self, entry: Entry) -> _Encoded | UnreadableImageError:
        try:
            pixels, shape = read_photo(entry.source, self.method.working_side)
            own = {name: _read_proposal(source, pixels.shape[:2]) for name, source in entry.proposals.items()}
        except UnreadableImageError as error:
            return error
        photo = Photo(pixels, own)
        is_flat = bool((pixels == pixels[0, 0]).all())
        return _Encoded(shape, photo.digest, None if is_flat else self.method.encode(photo))


def detect(
    photos: Photos,
    method: str = DEFAULT_METHOD,
    *,
    proposals: Proposals | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> list[Result]:
    """Load a `Detector` with `options`, and run it once."""
    return Detector(method, **options).detect(photos, proposals=proposals, progress=progress)


_NOTHING = Prediction(np.zeros((1, 1), np.float32), confidence=0.0)


def _read_pixels(source: Source) -> Pixels:
    return read_photo(source)[0]


def _read_proposal(source: Source, shape: Shape) -> Map:
    try:
        return resize(read_map(source) / np.float32(255), shape)
    except UnreadableImageError as error:
        raise UnreadableImageError(source, f"its proposal cannot be read ({error})") from error


def _full_size_result(prediction: Prediction, entry: Entry, shape: Shape, group: str) -> Result:
    def at_full_size(saliency: Map) -> Map:
        if max(shape) <= PLAIN_ENLARGEMENT * max(saliency.shape) or not saliency.any():
            return resize(saliency, shape)
        return enlarge(saliency, _read_pixels(entry.source))

    if prediction.mask is None:
        saliency = at_full_size(prediction.map)
        mask = saliency >= 0.5
    else:
        saliency = resize(prediction.map, shape)
        mask = at_full_size(prediction.mask.astype(np.float32)) >= 0.5
    box = mask_to_box(mask)
    return Result(
        map=saliency if box else np.zeros(shape, np.float32),
        mask=mask,
        box=box,
        confidence=prediction.confidence,
        note=prediction.note,
        path=entry.path,
        group=group,
        details=prediction.details,
        read_pixels=partial(_read_pixels, entry.source),
    )
