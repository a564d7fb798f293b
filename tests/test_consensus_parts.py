import cv2
import numpy as np
import pytest
from PIL import Image

from cosal.consensus.description import PARTS, Description, unit
from cosal.consensus.evidence import RIDGE, _ridge_leaving_each_out
from cosal.consensus.gallery import Gallery
from cosal.consensus.seeds import find_seeds
from cosal.core.enlarge import enlarge
from cosal.core.maps import resize


def test_leaving_a_photo_out_equals_fitting_without_it():
    random = np.random.default_rng(0)
    parts, targets, sizes = random.normal(size=(3, PARTS, 16)), random.random((3, PARTS)), random.random((3, PARTS))
    classifiers, _ = _ridge_leaving_each_out(parts, targets, sizes)
    rows = (parts - np.average(parts.reshape(-1, 16), 0, sizes.ravel()))[1:].reshape(-1, 16)
    values, weights = (targets - np.average(targets, weights=sizes))[1:].ravel(), sizes[1:].ravel()
    expected = np.linalg.solve((rows.T * weights) @ rows + RIDGE * np.eye(16), (rows.T * weights) @ values)
    assert classifiers[0] == pytest.approx(expected, abs=1e-5)


def test_seeds_go_to_the_object_in_every_photo_not_to_the_sky_or_a_frequent_one():
    random = np.random.default_rng(0)
    sky, common, frequent, *others = unit(random.normal(size=(9, 64)))
    kinds = np.repeat([0, 1, 2], [400, 30, 146])
    photos = []
    for index in range(6):
        centres = np.stack([sky, common, frequent if index < 4 else others[index]])
        descriptors = unit(centres[kinds] + random.normal(0, 0.05, (576, 64))).astype(np.float32)
        photos.append(Description.of(descriptors, np.array([0, 0.5, 1])[kinds], np.zeros((96, 96, 3), np.uint8)))
    for photo, seeds in zip(photos, find_seeds(Gallery.of(photos)), strict=True):
        assert set(kinds[seeds[photo.part_of] > 0.5]) == {1}


def test_enlarging_puts_the_edge_on_the_large_photos_outline():
    y, x = np.mgrid[:900, :1200]
    truth = np.hypot(y - 450, x - 600) < 280 + 7 * np.sin(40 * np.arctan2(y - 450, x - 600))
    noise = np.random.default_rng(0).normal(0, 8, (900, 1200, 3))
    pixels = (np.where(truth[..., None], (200, 70, 40), (60, 130, 90)) + noise).clip(0, 255).astype(np.uint8)
    small = cv2.GaussianBlur(resize(truth.astype(np.float32), (100, 100)), (0, 0), 0.7)
    enlarged = enlarge(small, Image.fromarray(pixels)) / 255
    assert np.count_nonzero((enlarged > 0.5) != truth) < 0.1 * np.count_nonzero(
        (resize(small, truth.shape) > 0.5) != truth
    )
    assert enlarged[np.hypot(y - 450, x - 600) > 300].max() < 0.05  # No halo.
