import clarabel
import numpy as np
import pytest
from scipy import sparse

from cosal.papers.networks.autoencoder import Autoencoder
from cosal.papers.regions.objects import ObjectProposals
from cosal.papers.regions.partition import Regions
from cosal.papers.regions.simplex import project_on_simplex
from cosal.papers.saef import likelihood
from cosal.papers.saef.fusion import fuse, smoothness_laplacian, solve_weights
from cosal.papers.saef.reconstruction import error_ratios, image_scores, pool, reconstruction_cost

GRID = Regions.from_labels(np.arange(30).reshape(5, 6))
RANDOM = np.random.default_rng(0)
COSTS, FEATURES = RANDOM.random((30, 4)), RANDOM.random((30, 8))
LAPLACIAN = smoothness_laplacian(GRID, FEATURES)


@pytest.mark.parametrize(("lambda2", "lambda3"), [(0.125, 0.125), (2, 0.01), (0.3, 0), (0, 0.5), (0, 0)])
def test_eq_1_reaches_the_optimum_of_a_public_solver(lambda2, lambda3):
    hessian = 2 * (lambda2 * sparse.kron(LAPLACIAN, np.eye(4)) + lambda3 * sparse.eye(120))
    constraints = sparse.vstack([sparse.kron(sparse.eye(30), np.ones((1, 4))), -sparse.eye(120)], "csc")
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    cones = [clarabel.ZeroConeT(30), clarabel.NonnegativeConeT(120)]
    bounds = np.r_[np.ones(30), np.zeros(120)]
    solution = clarabel.DefaultSolver(
        sparse.triu(hessian, format="csc"), COSTS.ravel(), constraints, bounds, cones, settings
    ).solve()
    weights = solve_weights(COSTS, LAPLACIAN, lambda2, lambda3).ravel()
    assert COSTS.ravel() @ weights + weights @ hessian @ weights / 2 == pytest.approx(solution.obj_val, abs=1e-5)
    assert weights == pytest.approx(solution.x, abs=5e-3)


def test_eq_1_without_smoothness_has_closed_forms():
    scores = image_scores(np.array([1.0, 2, 0, 1.5]))
    costs = reconstruction_cost(scores, 30)
    assert solve_weights(costs, LAPLACIAN, 0, 0.5) == pytest.approx(np.tile(scores, (30, 1)))
    both = solve_weights(costs + 0.5 * likelihood.likelihood_cost(COSTS), LAPLACIAN, 0, 0.125)
    assert both == pytest.approx(project_on_simplex((scores + 0.5 * COSTS) / 0.25))


def test_eq_2_prefers_the_true_mask_to_an_empty_or_a_wrong_one():
    random = np.random.default_rng(0)
    is_object = np.arange(40) < 12
    features = random.random((40, 60), np.float32) * (is_object[:, None] == (np.arange(60) < 25))
    proposals = (random.random((100, 40)) < 0.7) & is_object
    autoencoder = Autoencoder(pool(proposals, features), steps=30, seed=0)
    candidates = np.stack([is_object, ~is_object, np.arange(40) == 30, np.arange(40) < 25, np.zeros(40, bool)])
    ratios = error_ratios(candidates, features, [autoencoder])
    assert ratios[0] > 2 * ratios[1:].max()
    assert ratios[4] == ratios.min()


def test_the_autoencoder_learns_its_examples():
    examples = np.repeat(np.eye(3, dtype=np.float32), 20, axis=1).repeat(10, axis=0)
    errors = [Autoencoder(examples, steps, seed=0).squared_errors(examples).mean() for steps in (1, 100)]
    assert errors[1] < errors[0] / 10


def test_eq_3_and_4_survive_huge_ratios():
    assert image_scores(np.log([1, 3])) == pytest.approx([0.25, 0.75])
    assert image_scores(2 * np.log([1, 3]), temperature=2) == pytest.approx([0.25, 0.75])
    assert reconstruction_cost(image_scores(np.array([1e9, 0])), 2).tolist() == [[0, 1], [0, 1]]


def test_eq_5_multiplies_saliency_by_scaled_correspondence():
    saliency = likelihood.object_saliency(np.array([0.0, 2, 4]), np.array([1.0, 3, 3]))
    assert saliency == pytest.approx([0, 0.75, 1])
    assert likelihood.co_saliency_prior(saliency, np.array([0.6, 0.4, 0.2])) == pytest.approx([0, 0.375, 0])


def test_eq_6_sums_the_objectness_of_covering_proposals():
    objects = ObjectProposals(np.array([[1, 1, 0], [0, 1, 0]], bool), np.array([1, 0.25]))
    assert likelihood.transferred_objectness(objects).tolist() == [1, 1.25, 0]


def test_eq_7_favours_central_segments_off_the_border():
    prior = likelihood.location_prior(Regions.from_labels(np.arange(9).reshape(3, 3)))
    assert prior[[4, 1, 0]] == pytest.approx([1, np.exp(-1 / 18 - 2 / 4), np.exp(-2 / 18 - 4 / 4)])


def test_eq_8_finds_an_object_that_its_own_photo_took_for_background():
    random = np.random.default_rng(0)
    is_object = np.arange(120) < 40
    photos = [
        np.where(is_object[:, None], 3, random.normal(size=40)) + random.normal(0, 0.3, (120, 40)) for _ in range(4)
    ]
    model = likelihood.ForegroundModel.fit(photos, [is_object * 1.0] * 4, seed=0)
    scores = model.correspondence(photos[0], is_object * 1.0)
    assert scores[is_object].min() > 0.9 > 0.1 > scores[~is_object].max()


def test_eq_9_favours_the_proposal_that_agrees_with_the_prior():
    scores = likelihood.region_scores(np.array([0.9, 0.1]), np.array([[1.0, 0], [1, 0]]))
    agreeing = 1 / (1 + np.exp(-1))
    assert scores == pytest.approx(np.array([[agreeing, 1 - agreeing], [1 - agreeing, agreeing]]))


def test_eq_11_sums_weighted_differences_whatever_the_features_scale():
    first, second = GRID.pairs.T
    distances = np.square(FEATURES[first] - FEATURES[second]).sum(axis=1)
    expected = np.exp(-distances / distances.mean()) @ np.square(COSTS[first] - COSTS[second]).sum(axis=1)
    assert np.trace(COSTS.T @ smoothness_laplacian(GRID, 1000 * FEATURES) @ COSTS) == pytest.approx(expected)


def test_fusion_mixes_pixels_by_their_superpixels_weights():
    proposals = np.array([[[1, 0], [0.5, 0], [1, 0], [1, 0.25]]], np.float32)
    fused = fuse(Regions.from_labels(np.array([[0, 0, 1, 1]])), np.eye(2), proposals)
    assert fused.tolist() == [[1, 0.5, 0, 0.25]]
