"""A history is the list of steps that a review took on one photo's label, or on one group's predictions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from cosal.runs.records import StoredResult

Results = Mapping[str, StoredResult | None]
"""They go by each photo's name."""


@dataclass(frozen=True)
class Step:
    before: Results
    after: Results
    cause: str = ""
    """For an application to a group, this is a hash of its method and labels."""
    changed: tuple[str, ...] = ()
    """These are the photos whose masks it moved noticeably."""


@dataclass(frozen=True)
class History:
    """Steps before the position are done and can be undone. Those from it on can be redone."""

    steps: tuple[Step, ...] = ()
    position: int = 0
    revision: int = 0
    """It rises with every move, so that a page can tell that it is out of date."""

    @property
    def last(self) -> Step | None:
        return self.steps[self.position - 1] if self.position else None

    @property
    def next(self) -> Step | None:
        return self.steps[self.position] if self.position < len(self.steps) else None

    def taking(self, step: Step) -> History:
        return History((*self.steps[: self.position], step), self.position + 1, self.revision + 1)

    def moved(self, offset: int) -> History:
        return History(self.steps, self.position + offset, self.revision + 1)

    def amended(self, after: Results) -> History:
        """Add to the outcome of the last step, which is no move."""
        assert self.last
        step = replace(self.last, after={**self.last.after, **after})
        return replace(self, steps=(*self.steps[: self.position - 1], step, *self.steps[self.position :]))

    def with_each(self, change: Callable[[StoredResult | None], StoredResult | None]) -> History:
        def changed(results: Results) -> Results:
            return {name: change(each) for name, each in results.items()}

        steps = (replace(step, before=changed(step.before), after=changed(step.after)) for step in self.steps)
        return replace(self, steps=tuple(steps))

    def results(self) -> Iterator[StoredResult]:
        for step in self.steps:
            yield from filter(None, [*step.before.values(), *step.after.values()])
