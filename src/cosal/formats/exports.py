"""Choose the formats that a run saves, and render one photo in them."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from pkgutil import resolve_name
from typing import Any

from cosal.core.errors import UnreadableImageError, UsageError, validating
from cosal.core.records import ImageRecord
from cosal.formats.format import Context, Format, Marked, Options, Rendering
from cosal.formats.registry import KINDS

FORMATS: dict[str, Format] = {kind: resolve_name(f"cosal.formats.{place}")() for kind, place in KINDS.items()}
OPTION_OWNERS = {
    option: [kind for kind in FORMATS if option in FORMATS[kind].options] for option in Options.model_fields
}


@dataclass(frozen=True)
class Exports:
    kinds: tuple[str, ...] = ()
    options: Options = Options()  # noqa: RUF009 (it is frozen)
    pictures: Mapping[str, Options] = field(default_factory=dict)
    """By format, these are its own options, so that inverting COLMAP's masks leaves the others as they are."""

    def options_of(self, kind: str) -> Options:
        return self.options.with_own(self.pictures.get(kind, self.options))

    def adding(self, save: str | Collection[str], options: Mapping[str, Any]) -> Exports:
        """Add formats. Earlier ones stay, with their options, so that none of their files goes stale."""
        named = [kind.strip() for kind in (save.split(",") if isinstance(save, str) else save) if kind.strip()]
        if unknown := [kind for kind in named if kind not in FORMATS]:
            raise UsageError(f"cannot save {unknown[0]!r}: choose from {', '.join(FORMATS)}")
        kinds = tuple(kind for kind in FORMATS if kind in named or kind in self.kinds)
        if idle := [each for each in options if each in OPTION_OWNERS and set(kinds).isdisjoint(OPTION_OWNERS[each])]:
            owners = " or ".join(OPTION_OWNERS[idle[0]])
            raise UsageError(f"{idle[0]} is an option of {owners}, which is not among the formats to save")
        earlier = {option: value for option, value in self.options if set(named).isdisjoint(OPTION_OWNERS[option])}
        with validating():
            latest = Options.model_validate(earlier | dict(options))

        def picture_options(kind: str) -> Options:
            values = {} if kind in named else dict(self.pictures.get(kind, self.options))
            given = {each for each in options if kind in named or set(named).isdisjoint(OPTION_OWNERS[each])}
            values |= {each: getattr(latest, each) for each in given}
            return Options.model_validate({each: values[each] for each in values.keys() & FORMATS[kind].own_options})

        return Exports(kinds, latest, {kind: picture_options(kind) for kind in kinds if FORMATS[kind].own_options})


def render(marked: Marked, kinds: Collection[str], context: Context) -> dict[str, Rendering]:
    """Render one photo without writing anything, so that any thread or machine can do it."""
    renderings, above = {}, cache(marked.above)
    for kind in kinds:
        options, takes = context.of(kind).options, FORMATS[kind].options
        chosen = above(options.min_score * ("min_score" in takes), options.best_only and "best_only" in takes)
        try:
            renderings[kind] = FORMATS[kind].render(chosen, context.of(kind))
        except UnreadableImageError as error:
            renderings[kind] = Rendering({}, failure=error.reason)
        except (ValueError, OSError) as error:
            renderings[kind] = Rendering({}, failure=f"no {kind}: {error}")
    return renderings


def recipe(record: ImageRecord, kind: str, context: Context) -> str:
    """Return a hash that changes whenever the same result would be rendered differently."""
    each, context = FORMATS[kind], context.of(kind)
    options = [getattr(context.options, name) for name in each.options]
    parts = [each.path(record, context), each.depends_on(record, context), options]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
