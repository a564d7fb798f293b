import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosal.consensus.candidates import COLOUR_BINS, Candidates, Trait, normalised
from cosal.consensus.closer import closer_windows
from cosal.consensus.concepts import propose_concepts
from cosal.consensus.evidence import Evidence
from cosal.consensus.gallery import Gallery
from cosal.consensus.joining import join_proposals
from cosal.consensus.looks import Look, Proposal
from cosal.consensus.partition import partition
from cosal.core.instances import share_out, union
from cosal.core.types import Box
from cosal.networks.sizes import APPEARANCE, MASK_GRID, SEMANTIC

WIDTH = SEMANTIC + APPEARANCE + COLOUR_BINS
WHOLE = Box(0, 0, 384, 384)


def gallery_of(descriptors, objectness=0.5):
    traits = np.full((*descriptors.shape[:2], len(Trait)), 0.5, np.float32)
    traits[..., Trait.OBJECTNESS] = traits[..., Trait.SALIENCY] = objectness
    unused = np.zeros(len(traits))
    return Gallery(Candidates(unused, unused, normalised(descriptors).astype(np.float32), traits), unused > 0)


def proposal(score, cells, window=WHOLE):
    logits = np.full((MASK_GRID, MASK_GRID), -6, np.float32)
    logits[cells] = 6
    return Proposal(score, logits, window)


def mask_of(*proposals):
    return np.any([each.logits.repeat(8, 0).repeat(8, 1) > 0 for each in proposals], axis=0)


def instances_of(mask, proposals):
    return share_out(
        mask, partition(mask, proposals, [Proposal(0.8, np.zeros((MASK_GRID, MASK_GRID), np.float32), WHOLE)])
    )[0]


def test_a_photos_own_weights_are_no_evidence_for_it():
    random = np.random.default_rng(0)
    gallery, weights = gallery_of(random.normal(size=(4, 10, WIDTH))), random.random((4, 10), np.float32)
    first, second = Evidence(gallery, weights), Evidence(gallery, np.vstack([1 - weights[:1], weights[1:]]))
    assert first.directions[0] == pytest.approx(second.directions[0], abs=1e-4)
    assert first.means[0] == pytest.approx(second.means[0], abs=1e-5)
    assert first.means[1] != pytest.approx(second.means[1], abs=1e-2)


def test_the_first_concept_is_the_object_in_every_photo_not_the_sky_or_a_frequent_one():
    random = np.random.default_rng(0)
    sky, frequent, common, *others = random.normal(size=(9, WIDTH))
    centres = np.array([[sky, frequent if index < 3 else others[index], common] for index in range(6)])
    gallery = gallery_of(centres + random.normal(0, 0.4, centres.shape), objectness=[0, 0.9, 0.7])
    assert propose_concepts(gallery)[0].tolist() == [2] * 6


def test_touching_objects_are_apart_and_a_hidden_one_is_whole():
    front, hidden = proposal(0.9, np.s_[5:40, 20:26]), proposal(0.6, np.s_[15:25, np.r_[8:20, 26:40]])
    first, second = instances_of(mask_of(front, hidden), [hidden, front])
    assert (first.score, second.score) == (0.9, 0.6)
    assert first.box == pytest.approx((160, 40, 208, 320), abs=2)
    assert second.box == (64, 120, 320, 200)


def test_a_repeat_is_dropped_and_what_no_object_explains_is_an_instance():
    found, repeat, tree = proposal(0.9, np.s_[:16, :16]), proposal(0.5, np.s_[:17, :16]), proposal(0, np.s_[24:, 24:])
    instances = instances_of(mask_of(repeat, tree), [found, repeat])
    assert [each.box for each in instances] == [(0, 0, 128, 136), (192, 192, 384, 384)]


spans = st.tuples(st.integers(0, 40), st.integers(2, 30)).map(lambda each: slice(each[0], sum(each)))
proposals = st.lists(st.builds(proposal, st.floats(0, 1), st.tuples(spans, spans)), min_size=1, max_size=6)


@given(proposals)
def test_instances_never_overlap_or_leave_the_mask_or_all_vanish(found):
    mask = mask_of(*found)
    instances = instances_of(mask, found)
    marked = union(instances, mask.shape)
    assert 0 < sum(each.area for each in instances) == marked.sum() == (marked & mask).sum()


@given(proposals, st.integers(1, 900), st.integers(1, 900))
def test_closer_windows_lie_in_the_photo(found, height, width):
    whole = Box(0, 0, width, height)
    windows = closer_windows(mask_of(*found), [each._replace(window=whole) for each in found], whole.shape)
    assert windows and all(0 <= a < c <= width and 0 <= b < d <= height for a, b, c, d in windows)


def test_two_tiles_give_an_object_once_and_never_its_cut_piece():
    left, right = Box(0, 0, 480, 240), Box(240, 0, 720, 240)
    seen = [proposal(0.9, np.s_[10:20, 28:36], left), proposal(0.9, np.s_[30:40, 44:], left)]
    again = [proposal(0.7, np.s_[10:20, 4:12], right), proposal(0.6, np.s_[30:40, 20:34], right)]
    joined = join_proposals([Look(left, None, seen, []), Look(right, None, again, [])], (240, 720))
    assert [(round(each.score, 2), each.corners.tolist()) for each in joined] == [
        (0.8, [280, 50, 360, 100]),
        (0.6, [440, 150, 580, 200]),
    ]
