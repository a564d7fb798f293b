"""A model holds what a group has in common. Its size is bounded, whatever the group's."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from propcache.api import cached_property

from cosal.consensus.agreement import Agreement
from cosal.consensus.cohesion import Cohesion
from cosal.consensus.correction import Correction
from cosal.consensus.gallery import Gallery
from cosal.consensus.validation import check_arrays
from cosal.core.types import Array

# A file calls the fields of these two by these names, in order.
GALLERY = ("parts", "areas", "objectness", "colours")
CORRECTION = ("descriptors", "colours", "weights", "least_say")


@dataclass(frozen=True, eq=False)
class Model:
    gallery: Gallery
    duplicate_threshold: float
    """This is the sameness from which a gallery photo is no evidence for a photo."""
    agreement: Agreement
    has_negatives: bool = False
    """It says whether some photos plainly lacked the object in the last round."""
    correction: Correction | None = None
    edge_shift: float = 0.0

    def __bool__(self) -> bool:
        """Return whether the group shares an object."""
        return not self.cohesion.shortfall

    @cached_property
    def cohesion(self) -> Cohesion:
        """Return how alike the group's objects are. A label that shows the object settles it."""
        if self.correction is not None and self.correction.least_weight.any():
            return Cohesion()
        agreement = self.agreement
        return Cohesion.of(self.gallery, (agreement.latest if agreement.rounds else agreement.anchor).weights)

    def to_arrays(self) -> dict[str, Array]:
        """These names are the saved format. What follows from them is worked out again on loading."""
        agreement = self.agreement
        arrays = {
            "same_shot": np.array([self.duplicate_threshold]),
            "has_strays": np.array([self.has_negatives]),
            "edge_shift": np.array([self.edge_shift]),
            "rounds": np.array([agreement.rounds]),
            "lens": agreement.whitening,
            "seeds": agreement.anchor.weights,
            "latest": agreement.latest.weights,
        }
        for prefix, part, names in (("gallery", self.gallery, GALLERY), ("correction", self.correction, CORRECTION)):
            arrays |= (
                {f"{prefix}.{name}": each for name, each in zip(names, _values(part), strict=True)} if part else {}
            )
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Model":
        """Return the model that `to_arrays` gave these for, or raise ValueError if no fit could give them."""
        check_arrays(arrays)
        gallery = Gallery(*(arrays[f"gallery.{name}"] for name in GALLERY))
        correction = [arrays[key] for name in CORRECTION if (key := f"correction.{name}") in arrays]
        agreement = Agreement.start(gallery, arrays["seeds"], arrays["lens"])
        return cls(
            gallery,
            arrays["same_shot"].item(),
            agreement.revised(arrays["latest"]) if arrays["rounds"].item() else agreement,
            arrays["has_strays"].item(),
            Correction(*correction) if correction else None,
            arrays["edge_shift"].item(),
        )


def _values(part: Any) -> list[Array]:
    return [getattr(part, field.name) for field in fields(part)]
