"""A concept is one guess at what a group is about: a candidate in each photo, all much alike."""

from collections.abc import Sequence

import numpy as np

from cosal.consensus.candidates import CHANNELS, PROJECTED, Trait, normalised, paired_similarities
from cosal.consensus.gallery import Gallery
from cosal.consensus.projection import unit
from cosal.core.types import Array
from cosal.networks.sizes import CONCEPTS

STARTING_PHOTOS = 8
OBJECT_BONUS = 0.1  # In cosines. Of two matches that are about as good, the whole object serves better.
BACKDROP_SALIENCY, BACKDROP_SIMILARITY = 0.03, 0.75
RARITY_RANKS = [2, 8, 32, 128, 512]


def propose_concepts(gallery: Gallery) -> Array:
    """Return concepts x photos: each one's matches. They are the most promising, and unlike each other."""
    candidates, photos = gallery.candidates, np.arange(len(gallery))
    matches = follow(gallery, candidates.descriptors[~gallery.labelled][:STARTING_PHOTOS])
    matched = gallery.projected.reshape(len(gallery), -1, PROJECTED)[photos, matches]
    agreement = np.linalg.norm(matched.sum(axis=1), axis=1)
    order = np.argsort(-promise(agreement, candidates.standing[photos, matches].mean(axis=1)), kind="stable")
    repeats = np.tril(_same_matches(matches[order]), -1).max(axis=1)
    return matches[order[np.argsort(repeats.clip(min=0.5), kind="stable")[:CONCEPTS]]]


def promise(commonness: Array, standing: Array) -> Array:
    """Return a score that ranks things by how common they are, with a mild preference for objects."""
    return commonness * (0.1 + standing) ** 0.25


def is_backdrop(gallery: Gallery, concept: Array) -> bool:
    """Return whether a concept's matches are much the same everywhere, and nothing like an object."""
    candidates, photos = gallery.candidates, np.arange(len(gallery))
    # One photo has no say: where there is no object at all, some patch of backdrop always stands out.
    saliency = np.sort(candidates.trait(Trait.SALIENCY)[photos, concept])[:-1].mean()
    looks = candidates.descriptors[photos, concept, CHANNELS[1]]
    similarity = ((looks @ looks.T).sum() - len(looks)) / (len(looks) * (len(looks) - 1))
    return bool(saliency < BACKDROP_SALIENCY and similarity > BACKDROP_SIMILARITY)


def follow(gallery: Gallery, starts: Array, pinned: Array | None = None) -> Array:
    """Return each start's best match in every photo, then the best for their mean. `pinned` fixes some, unless -1."""
    bonus, photos = OBJECT_BONUS * gallery.candidates.trait(Trait.OBJECTNESS)[..., None], np.arange(len(gallery))
    projected = gallery.projected.reshape(len(gallery), -1, PROJECTED)

    def best(descriptors: Array) -> Array:
        matches = (gallery.similarities(descriptors) + bonus).argmax(axis=1).T
        return matches if pinned is None else np.where(pinned < 0, matches, pinned)

    starts = starts.reshape(-1, starts.shape[-1])[:, :PROJECTED]
    return best(2**0.5 * unit(starts + projected[photos, best(starts)].mean(axis=1) * 2))


def concept_cues(gallery: Gallery, matches: Array, inside: Array, background: Array) -> list[Array]:
    """Return the concept head's inputs. `background` holds the semantic descriptors of things in unrelated photos."""
    candidates, photos = gallery.candidates, np.arange(len(gallery))
    matched = candidates.descriptors[photos, matches]
    total = matched.sum(axis=1)
    agreement = paired_similarities(matched, normalised(total[:, None] - matched))
    means = normalised(total)[:, CHANNELS[0]]
    # That every photo has a tie says more than that every photo has a person.
    by_chance = np.sort(means @ background.T, axis=1)[:, np.negative(RARITY_RANKS)]
    scenes = unit(np.einsum("pk,pkd->pd", candidates.areas, candidates.descriptors[..., CHANNELS[1]]))
    same_scene = ((scenes @ scenes.T).sum(axis=1) - 1) / (len(gallery) - 1)
    nearest = (matched[..., :PROJECTED] @ matched[..., :PROJECTED].swapaxes(1, 2) / 2 - np.eye(len(gallery))).max(
        axis=2
    )
    traits = candidates.traits[photos, matches]
    own = [*by_chance.T, count_cue(len(gallery)), same_scene.mean(), gallery.labelled.mean()]
    by_photo = [
        *agreement,
        nearest,
        agreement[0] - by_chance[:, 1:2],
        agreement[0] - by_chance[:, 3:4],
        agreement[1] - same_scene,
        same_scene,
        gallery.labelled,
        *np.moveaxis(traits, 2, 0),
    ]
    within = inside[photos, matches[:, None], matches].mean(axis=2)
    return [as_cues(each) for each in (own, by_photo, [means @ means.T, within, within.T, _same_matches(matches)])]


def count_cue(photos: int) -> float:
    """Tell only the smallest groups apart, since training has no larger ones of some kinds."""
    return 2 / min(photos, 5)


def as_cues(columns: Sequence[Array | float]) -> Array:
    """Broadcast cues to one shape, and join them along a new last axis."""
    cues = np.empty((*np.broadcast_shapes(*map(np.shape, columns)), len(columns)), np.float32)
    for index, column in enumerate(columns):
        cues[..., index] = column
    return cues


def _same_matches(matches: Array) -> Array:
    return np.asarray(sum(column[:, None] == column for column in matches.T), np.float32) / matches.shape[1]
