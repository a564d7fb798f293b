"""A model holds one class or several, and decides which of them may claim each of a photo's candidates."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cosal.consensus.candidates import Candidates
from cosal.consensus.class_model import ClassModel
from cosal.consensus.classifier import Classifier
from cosal.consensus.kinds import affinity
from cosal.core.types import Array

SAME_CLASS = 0.7  # In affinity.
MOST_CONTENDERS = 6  # Only so many classes are judged in a photo, so time does not grow with their number.


@dataclass(frozen=True, eq=False)
class Model:
    classes: Sequence[ClassModel]
    classifier: Classifier | None
    """A lone class needs none."""
    note: str | None = None
    expected: Collection[str] = ()
    """The photo at hand is filed under these classes."""

    @classmethod
    def of(cls, classes: Iterable[ClassModel], note: str | None = None) -> Model:
        classes = list(classes)
        return cls(classes, Classifier([each.evidence for each in classes]) if len(classes) > 1 else None, note)

    def __bool__(self) -> bool:
        """Return whether it has anything to look for."""
        return any(self.sought)

    @property
    def sought(self) -> list[ClassModel]:
        return [each for each in self.classes if not each.is_rival]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.sought))

    @property
    def shared(self) -> float:
        """Return the probability that the photos of the expected class share an object."""
        return max((each.shared for each in self.sought if self.expects(each)), default=1.0)

    def expects(self, wanted: ClassModel) -> bool:
        return wanted.name in self.expected or len(self.classes) == 1 or not (wanted.name or wanted.is_rival)

    def expecting(self, names: Collection[str]) -> Model:
        return replace(self, expected=names)

    def named(self, name: str) -> Model:
        """Give a name to the class that has none."""
        named = [each if each.name or each.is_rival else replace(each, name=name) for each in self.classes]
        return replace(self, classes=named)

    def joined(self, *others: Model) -> Model:
        """Return a model of the classes of all. A rival gives way to another model's class that is much like it."""
        models = self, *others

        def gives_way(rival: ClassModel, own: Model) -> bool:
            sought = (each for model in models if model is not own for each in model.sought)
            return any(affinity(rival.prototypes, each.prototypes) >= SAME_CLASS for each in sought)

        return Model.of(each for own in models for each in own.classes if not (each.is_rival and gives_way(each, own)))

    def shares(self, candidates: Candidates) -> dict[ClassModel, Array]:
        """Return, for each class, how much of each candidate the other classes leave to it."""
        if self.classifier is None:
            return {each: np.ones_like(candidates.areas) for each in self.classes}
        shares = self.classifier.shares(candidates, list(map(self.expects, self.classes)))
        return dict(zip(self.classes, shares, strict=True))

    def contenders(self, candidates: Candidates) -> list[ClassModel]:
        """Return the classes that are worth judging in a photo: those expected, and those that fit it best."""
        ranked = self.classifier.ranked(candidates) if self.classifier else []
        likely = [each for each in map(self.classes.__getitem__, ranked) if each and not each.is_rival]
        return list(dict.fromkeys([*filter(self.expects, self.sought), *likely[:MOST_CONTENDERS]]))

    def to_arrays(self) -> dict[str, Array]:
        """Return each class's arrays. From the second on, their names start with its number."""
        return {
            f"{number}/{name}" if number else name: array
            for number, each in enumerate(self.classes)
            for name, array in each.to_arrays().items()
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Model:
        """Return the model that `to_arrays` gave these for, or raise ValueError."""
        classes: dict[int, dict[str, Array]] = defaultdict(dict, {0: {}})
        for key, array in arrays.items():
            number, _, name = key.rpartition("/")
            classes[int(number or 0)][name] = array
        return cls.of(ClassModel.from_arrays(each) for _, each in sorted(classes.items()))
