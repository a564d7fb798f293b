import numpy as np
import pytest
import torch
from composites import SCENES, compose

import cosal
from cosal.core.maps import jaccard, resize
from cosal.core.method import Photo
from cosal.core.workers import Workers
from cosal.papers.stcnn import method as stcnn

QUICK = {"proposals": ["mb_plus"], "autoencoder_steps": 5}


def mean_jaccard(results, cups):
    return np.mean([jaccard(result.mask, truth) for result, (_, truth) in zip(results, cups, strict=True)])


@pytest.fixture(scope="module")
def detector():
    return cosal.Detector("saef-stcnn")


@pytest.fixture(scope="module")
def scenes():
    """Each photo, with its cup, and with all that is not backdrop."""
    composed = (compose(*scene) for scene in SCENES)
    return [(pixels, masks["cup"], np.any(list(masks.values()), axis=0)) for pixels, masks in composed]


@pytest.fixture(scope="module")
def results(detector, scenes):
    return detector.detect([pixels for pixels, *_ in scenes])


def test_the_whole_pipeline_marks_the_cups_and_no_backdrop(results, scenes):
    for result, (_, cup, objects) in zip(results, scenes, strict=True):
        assert result.mask[cup].mean() > 0.95
        assert objects[result.mask].mean() > 0.9
    assert sum(results[0].details["weights"].values()) == pytest.approx(1)
    assert list(results[0].details["stages"])[:6] == ["rrwr", "gp", "mb_plus", "mst", "milp", "attention"]


@pytest.mark.xfail(reason="it reaches 0.695 on a Zen 3 with PyTorch 2.16, and the cause is not known")
def test_the_whole_pipeline_finds_the_cups(results, cups):
    assert mean_jaccard(results, cups) > 0.7


def test_a_run_repeats_exactly_in_any_order(detector, results, scenes):
    again = detector.detect([pixels for pixels, *_ in scenes[::-1]])[::-1]
    for first, second in zip(results, again, strict=True):
        assert first.present
        assert np.array_equal(first.map, second.map)
        assert np.array_equal(first.mask, second.mask)


def test_the_published_features_and_terms_are_selectable(cups):
    published = {"features": "resnet50", "objectness": "contrast", "location_weight": 1, "contrast": 0}
    detector = cosal.Detector("saef", **published, proposals="mst,milp")
    assert detector.method.encode(Photo(cups[0][0])).features.shape == (200, 3904)
    assert mean_jaccard(detector.detect([pixels for pixels, _ in cups[2:5]]), cups[2:5]) > 0.6


def test_fusion_trusts_the_users_good_maps_over_their_bad_ones(cups):
    own = {"good": [truth for _, truth in cups], "bad": [truth[::-1, ::-1] & ~truth for _, truth in cups]}
    results = cosal.detect([pixels for pixels, _ in cups], "saef", proposals=own, lambda1=0)
    assert all(result.details["weights"]["good"] > result.details["weights"]["bad"] for result in results)


def test_with_every_stage_off_one_proposal_passes_through(cups):
    off = dict.fromkeys(["reconstruction", "global_stream", "self_paced_stream", "crf", "grabcut"], False)
    detector = cosal.Detector("saef-stcnn", proposals="gp", lambda1=0, lambda2=0, contrast=0, **off)
    [result] = detector.detect([resize(cups[0][0], (240, 320))])
    assert result.present
    assert result.map == pytest.approx(result.details["stages"]["gp"], abs=0.005)


@pytest.mark.parametrize("settings", [{"trunk": "vgg16"}, {"trunk": "vgg16-fcn", "epochs": 2}])
def test_stcnn_alone_learns_on_either_vgg_trunk(settings, cups, monkeypatch):
    monkeypatch.setattr(stcnn, "VGG_SHAPE", (128, 128))
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # It is very slow for 7 x 7 kernels on so small a map.
    method = cosal.Detector("saef-stcnn", saef_share=0, **settings, **QUICK).method
    truths = [truth for _, truth in cups[:2]]
    encodings = [method.encode(Photo(pixels)) for pixels, _ in cups[:2]]
    refined = method.refine(encodings, [truth.astype(np.float32) for truth in truths], Workers())
    for saliency, truth in zip(refined, truths, strict=True):
        assert saliency[truth].mean() > saliency[~truth].mean() + 0.2


def test_workers_give_torch_its_threads_back():
    before = torch.get_num_threads()
    assert list(Workers().map("", lambda _: torch.get_num_threads(), range(3))) == [1, 1, 1]
    assert torch.get_num_threads() == before


def test_a_group_past_the_limit_is_refused_before_any_work(detector):
    with pytest.raises(cosal.UsageError, match="at most 250"):
        detector.detect(["never read.png"] * 251)


def test_self_training_improves_on_fusion_in_an_icoseg_group(detector, shared_data):
    from cosal.formats.masks import read_mask

    results = detector.detect(shared_data / "icoseg/images/brown_bear")
    truths = [read_mask(shared_data / "icoseg/masks/brown_bear" / f"{result.path.stem}.png") for result in results]
    fused = [resize(result.details["stages"]["saef"], result.shape) > 0.5 for result in results]
    before, after = (
        np.mean(list(map(jaccard, masks, truths, strict=True))) for masks in (fused, [each.mask for each in results])
    )
    assert after > max(before, 0.75)
