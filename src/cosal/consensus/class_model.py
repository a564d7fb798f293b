"""A class model holds what the photos of one class have in common. Its size is bounded, whatever their number."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from cosal.consensus.candidates import CHANNELS, COLOUR_BINS, Candidates, Trait
from cosal.consensus.evidence import Evidence
from cosal.consensus.gallery import Gallery
from cosal.consensus.migration import check_shapes, migrate
from cosal.consensus.projection import packaged_projection
from cosal.core.types import Array
from cosal.networks.sizes import FEATURE_WIDTH

NOTHING_SHARED_BELOW, LITTLE_SHARED_BELOW = 0.1, 0.5
SCALARS = "rounds", "duplicate_threshold", "shared", "edge_shift"


@dataclass(frozen=True, eq=False)
class ClassModel:
    evidence: Evidence
    duplicate_threshold: float
    """This is the sameness from which a gallery photo is no evidence for a photo."""
    shared: float = 1.0
    """This is the probability that its photos share an object at all."""
    edge_shift: float = 0.0
    name: str = ""
    """Without one, its instances take their photo's category."""
    is_rival: bool = False
    """A rival is never marked. It only keeps its objects from the other classes."""

    def __bool__(self) -> bool:
        """Return whether its photos may share an object."""
        return self.shared >= NOTHING_SHARED_BELOW

    @property
    def prototypes(self) -> Array:
        """Return the semantic descriptor of its object in each photo of its gallery."""
        return self.evidence.prototypes[:, CHANNELS[0]]

    def to_arrays(self) -> dict[str, Array]:
        """Return the saved format. It holds the frozen backbone's own features, so it outlives any training."""
        evidence, candidates = self.evidence, self.evidence.gallery.candidates
        scalars = evidence.rounds, self.duplicate_threshold, self.shared, self.edge_shift
        return {name: np.array([each]) for name, each in zip(SCALARS, scalars, strict=True)} | {
            "features": candidates.features,
            "context": candidates.context,
            "colours": candidates.descriptors[..., CHANNELS[2]],
            "traits": candidates.traits,
            "weights": evidence.weights,
            "labelled": evidence.gallery.labelled,
            "identity": _identity(self.name, self.is_rival),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> ClassModel:
        """Return the model that `to_arrays` gave these for, in this or the first format, or raise ValueError."""
        arrays = migrate(arrays) | {"identity": _identity("", False)} if "gallery.parts" in arrays else arrays
        rows = np.shape(arrays.get("features", [[]]))[:2]
        shapes = {
            "features": (*rows, FEATURE_WIDTH),
            "context": (rows[0], FEATURE_WIDTH),
            "colours": (*rows, COLOUR_BINS),
            "traits": (*rows, len(Trait)),
            "weights": rows,
            "labelled": rows[:1],
            "identity": (np.size(arrays.get("identity", [])),),
        }
        check_shapes(arrays, shapes | dict.fromkeys(SCALARS, (1,)))
        columns = (arrays[name] for name in ("features", "context", "colours", "traits"))
        photos = list(map(partial(Candidates.described, projection=packaged_projection()), *columns, strict=True))
        rounds, threshold, shared, edge_shift = (arrays[name].item() for name in SCALARS)
        evidence = Evidence(Gallery(Candidates.stack(photos), arrays["labelled"]), arrays["weights"], rounds)
        name, is_rival = json.loads(arrays["identity"].tobytes())
        return cls(evidence, threshold, shared, edge_shift, str(name), bool(is_rival))


def _identity(name: str, is_rival: bool) -> Array:
    """Return them as JSON in an array, so that the file's checksum covers them too."""
    return np.frombuffer(json.dumps([name, is_rival]).encode(), np.uint8)
