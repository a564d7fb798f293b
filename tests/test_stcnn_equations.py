import pytest
import torch

from cosal.papers.networks.head import Head
from cosal.papers.stcnn import objectives
from cosal.papers.stcnn.objectives import Targets
from cosal.papers.stcnn.streams import Schedule, train_stream


def row(*values):
    return torch.tensor([[values]], dtype=torch.float32)


def test_eq_12_multiplies_the_streams():
    assert objectives.combine([row(1, 0.5), row(0.5, 0.5)]).tolist() == [[[0.5, 0.25]]]


def test_eq_13_gives_both_classes_equal_weight():
    targets = objectives.balanced_targets(row(1, 0, 0, 0))
    assert targets.weights.tolist() == [[[0.75, 0.25, 0.25, 0.25]]]
    for constant in (row(0, 0, 0, 0), row(1, 1, 1, 1)):
        assert objectives.weighted_error(constant, targets.values, targets.weights) == 0.5


def test_eq_16_and_17_minimise_eq_14():
    predicted = row(0.95, 0.7, 0.5, 0.1)
    mask = objectives.estimated_mask(predicted)
    easy = objectives.easy_pixels(predicted, mask, gamma=0.04)
    assert (mask.tolist(), easy.tolist()) == ([[[1, 1, 0, 0]]], [[[1, 0, 0, 1]]])
    choices = torch.cartesian_prod(*[torch.tensor([0.0, 1])] * 8)
    least = min(objectives.self_paced_objective(predicted, Targets(each[:4], each[4:]), 0.04) for each in choices)
    assert objectives.self_paced_objective(predicted, Targets(mask, easy), 0.04) == least
    assert least == pytest.approx((0.0025 + 0.01 - 0.08) / 4)


def test_eq_18_and_19_leave_the_middle_undecided():
    targets = objectives.initial_targets(row(1, 0.4, 0.1, 0, 0))
    assert targets.weights.tolist() == [[[1, 0, 1, 1, 1]]]
    assert targets.values.tolist() == [[[1, 0, 0, 0, 0]]]


@pytest.mark.parametrize("share", [1, 50, 90])
def test_eq_18_and_19_keep_both_classes_at_any_object_size(share):
    fused = (torch.arange(100) < share).float().view(1, 10, 10)
    targets = objectives.initial_targets(fused)
    assert targets.weights.all()
    assert torch.equal(targets.values, fused)


def test_a_constant_map_teaches_nothing():
    assert not objectives.initial_targets(row(0.3, 0.3, 0.3)).weights.any()


def test_the_gate_refreshes_only_photos_that_are_already_fitted():
    old = Targets(row(1, 0, 0).repeat(2, 1, 1), row(1, 0, 1).repeat(2, 1, 1))
    new = objectives.refreshed_targets(torch.cat([row(0.95, 0.9, 0.02), row(0.85, 0.9, 0.15)]), old, 0.04)
    assert new.values.tolist() == [[[1, 1, 0]], [[1, 0, 0]]]
    assert new.weights.tolist() == [[[1, 1, 1]], [[1, 0, 1]]]


def test_a_refresh_never_erases_a_small_object():
    old = Targets((torch.arange(400) == 0).float().view(1, 20, 20), torch.ones(1, 20, 20))
    assert objectives.refreshed_targets(torch.zeros(1, 20, 20), old, 0.04).values.sum() == 1


def test_self_paced_learning_spreads_labels_to_undecided_pixels():
    truth = torch.zeros(4, 8, 8)
    truth[:, 2:6, 2:6] = 1
    fused = truth.clone()
    fused[0, 2:5, 2:6] = 0.3
    inputs = [2 * truth[..., None].repeat(1, 1, 1, 4) - 1, torch.zeros(4, 8, 8, 3)]
    targets = objectives.initial_targets(fused)
    assert not targets.weights[0, 3, 3]
    learned = train_stream(Head(4), inputs, targets, Schedule(60, 3e-2, seed=0), gamma=0.04)
    assert torch.equal(learned > 0.5, truth > 0)
