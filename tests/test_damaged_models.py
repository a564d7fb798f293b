"""Arrays that no fit could give are refused, and those that a fit gave never are."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from composites import compose
from safetensors.numpy import load, save

import cosal
from cosal.consensus.model import Model

BLANK = np.zeros((360, 480), bool)


@pytest.fixture(scope="module", params=["fast", "labelled"])
def first_format(request):
    """These files have no checksum."""
    with tarfile.open(Path(__file__).with_name("released") / "e161946.tar.xz") as archive:
        [member] = [each for each in archive if each.name.endswith(f"{request.param}.safetensors")]
        arrays = load(archive.extractfile(member).read())
    return {name: each for name, each in arrays.items() if not name.startswith(("lens", "has_strays", "correction"))}


@pytest.fixture(scope="module")
def second_format(fast, cups):
    return fast.fit([pixels for pixels, _ in cups], {0: cups[0][1]}).arrays()


@pytest.mark.parametrize("length", [512, 4096, 40_000])
def test_a_zeroed_stretch_is_caught_wherever_it_lies(first_format, length):
    content = save(first_format)
    first = 8 + int.from_bytes(content[:8], "little")
    for start in np.linspace(first, len(content) - 2 * length, 40).astype(int) // 4 * 4:
        damaged = content[:start] + bytes(2 * length) + content[start + 2 * length :]
        with pytest.raises(ValueError, match=r"^the "):
            Model.from_arrays(load(damaged))


def test_a_zeroed_array_is_caught(first_format):
    for name in first_format.keys() - {"edge_shift"}:
        with pytest.raises(ValueError, match=r"^the "):
            Model.from_arrays(first_format | {name: np.zeros_like(first_format[name])})


@pytest.mark.parametrize(
    "damage",
    [lambda each: np.full(each.shape, np.nan), lambda each: each[:-1], lambda each: each[None]],
    ids=["not finite", "cut short", "reshaped"],
)
def test_each_array_is_checked(first_format, second_format, damage):
    for arrays in (first_format, second_format):
        for name in arrays:
            with pytest.raises(ValueError, match=r"^.{10,80}$"):
                Model.from_arrays(arrays | {name: damage(arrays[name])})


def test_a_missing_array_is_named(first_format, second_format):
    for arrays in (first_format, second_format):
        for name in arrays.keys() - {"gallery.parts"}:
            with pytest.raises(ValueError, match=f"{name} is missing"):
                Model.from_arrays({other: each for other, each in arrays.items() if other != name})


@pytest.mark.parametrize("rounds", [1, 2])
def test_unusual_sound_models_load(cups, rounds):
    detector, photos = cosal.Detector(rounds=rounds), [pixels for pixels, _ in cups[:3]]
    dot, nearly_flat = BLANK.copy(), np.full((360, 480, 3), 255, np.uint8)
    dot[200, 300], nearly_flat[0, 0] = True, 0
    for group, labels in [
        (photos[:1], {0: dot}),
        (photos[:2], {0: ~BLANK}),
        ([*photos, nearly_flat, compose("dusk", [])[0]], None),
        ([nearly_flat, *photos], {0: BLANK}),
        ([compose("wall", [("cup", 0.5 + shift, 0.5, 0.6)])[0] for shift in (0, 0.01)], {0: dot, 1: BLANK}),
    ]:
        saved = detector.fit(group, labels).arrays()
        restored = Model.from_arrays(saved).to_arrays()
        assert all(np.array_equal(saved[name], restored[name]) for name in saved)
