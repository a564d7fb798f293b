"""The judge runs the heads that choose a group's object and find it in one photo."""

from functools import partial

import numpy as np

from cosal.consensus.concepts import is_backdrop
from cosal.consensus.evidence import Evidence, Verdict
from cosal.consensus.features import Features
from cosal.consensus.group import Group
from cosal.consensus.projection import packaged_projection
from cosal.core.maps import probability
from cosal.core.types import Array
from cosal.core.workers import Workers
from cosal.networks.definition import Network
from cosal.networks.heads import load_head, read_bundle
from cosal.networks.placement import Placement


class Judge:
    def __init__(self, placement: Placement) -> None:
        self._concept_head = load_head("concept_head", placement)
        self._candidate_head = load_head("candidate_head", placement)
        self._cosaliency_head = load_head("cosaliency_head", placement)
        self._background = dict(read_bundle("background"))["descriptors"]

    def choose(self, group: Group) -> tuple[Array, float] | None:
        """Return the group's concept and the probability that it has any, or None if it has only a backdrop."""
        if (concept := group.labelled_concept()) is not None:
            return concept, 1.0
        concepts, cues = group.concepts(self._background)
        votes = [_run(self._concept_head, each) for each in cues]
        scores, shared = (np.mean(each, axis=0) for each in zip(*votes, strict=True))
        concept = concepts[scores.argmax()]
        return None if is_backdrop(group.gallery, concept) else (concept, probability(shared).item())

    def settle(self, group: Group, concept: Array, rounds: int, workers: Workers) -> Evidence:
        """Return the evidence for the last of some rounds. In each of the others, every photo is judged by the rest."""

        def verdict(evidence: Evidence, own: int) -> Verdict:
            photo = group.photos[own]
            return self.verdict(evidence, photo, own, group.gallery.similarities(photo.candidates.descriptors))

        evidence, places = group.seeded(concept), range(len(group.photos))
        for _ in range(rounds - 1):
            evidence = group.revised(evidence, list(workers.map("comparing", partial(verdict, evidence), places)))
        return evidence

    def verdict(self, evidence: Evidence, photo: Features, own: int, compared: Array) -> Verdict:
        cues = evidence.candidate_cues(photo.candidates, photo.inside, own, compared)
        return Verdict.of(*_run(self._candidate_head, cues))

    def paint(self, evidence: Evidence, photo: Features, verdict: Verdict, own: int) -> Array:
        """Return the common object's logits on the masks' grid, supposing that the photo has it."""
        return _run(self._cosaliency_head, evidence.dense_cues(photo, verdict, own, packaged_projection()))[0][0]


def _run(head: Network, cues: list[Array]) -> list[Array]:
    return [each[0] for each in head(*(each[None] for each in cues))]
