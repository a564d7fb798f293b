"""Guidance is all that a user gives beside the photos."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from cosal.core.errors import UsageError
from cosal.core.records import Group
from cosal.core.types import Source
from cosal.formats.examples import Examples, read_examples
from cosal.formats.groups import Skip, with_proposals
from cosal.formats.labels import Labels, with_labels
from cosal.formats.layout import holds_outputs
from cosal.runs.pipeline import Fitted
from cosal.runs.search import Search

Photos = str | PathLike[str] | Sequence[Source]
Proposals = Mapping[str, Photos]


@dataclass(frozen=True)
class Guidance:
    labels: Labels | None = None
    label_class: Collection[str] = ()
    proposals: Proposals | None = None
    example: Examples = ()
    all_classes: bool = False
    discover: bool = False

    def search(self, model: Fitted | None = None) -> Search:
        return Search(model, read_examples(self.example), self.all_classes, self.discover)

    def paths(self) -> set[Path]:
        examples = self.example.values() if isinstance(self.example, Mapping) else self.example
        examples = [examples] if isinstance(examples, str | PathLike) else examples
        folders = [each for each in examples if isinstance(each, str | PathLike) and Path(each).is_dir()]
        named = [self.labels, *(self.proposals or {}).values(), *folders]
        return {Path(each).resolve() for each in named if isinstance(each, str | PathLike)}

    def skip(self) -> Skip:
        """Return what prunes the folders that hold no photos: these ones, and any run's outputs."""
        folders = self.paths()
        return lambda folder: folder.resolve() in folders or holds_outputs(folder)

    def attach(self, groups: Sequence[Group]) -> list[Group]:
        return self.with_labels(self.with_proposals(groups))

    def with_proposals(self, groups: Sequence[Group]) -> list[Group]:
        return with_proposals(groups, self.proposals) if self.proposals else list(groups)

    def with_labels(self, groups: Sequence[Group], skip: Skip = holds_outputs) -> list[Group]:
        """Give each photo its label. `skip` prunes the folders and files that are no labels."""
        if self.labels is not None:
            return with_labels(groups, self.labels, self.label_class, skip)
        if self.label_class:
            raise UsageError("a label class was chosen, but no labels were given")
        return list(groups)
