import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from skimage import data

import cosal
from cosal.consensus.description import unit
from cosal.core.maps import jaccard, resize
from cosal.networks.backbone import BASE, SMALL, Backbone
from cosal.networks.batching import BatchedNetwork
from cosal.networks.cache import cache_folder
from cosal.networks.decoding import WEIGHTS
from cosal.networks.dinov2 import Dinov2
from cosal.networks.placement import Placement
from cosal.networks.runtime import TorchNetwork
from cosal.networks.tensors import standardize
from cosal.networks.weights import DINOV2, locate


def test_dinov2_matches_the_transformers_implementation():
    from transformers import AutoModel

    pixels = torch.tensor(resize(data.astronaut(), (112, 112)))[None]
    with torch.inference_mode():
        expected = AutoModel.from_pretrained(locate(DINOV2))(standardize(pixels)).last_hidden_state[0, 5:]
        assert Dinov2(locate(DINOV2), 112)(pixels)[0].flatten(0, 3) == pytest.approx(expected, abs=2e-3)


@pytest.fixture
def photos(cups, tmp_path, save):
    for name, (pixels, _) in zip(["a.jpg", "a.png", "[b] é/c.v2.png", "[b] é/d.JPG"], cups, strict=False):
        save(pixels, tmp_path / "in" / name)
    return tmp_path / "in"


def test_weights_load_from_a_named_folder_without_the_hub(command, photos, fast, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub"), "COSAL_CACHE": str(tmp_path / "cache")}

    fast.detect(photos)  # The decoder's graphs are slow to make, and need no download.
    shutil.copytree(cache_folder(), tmp_path / "cache", ignore=shutil.ignore_patterns("dinov2*", ".*"))

    def run(*options):
        arguments = [sys.executable, "-m", "cosal", "run", photos, "-o", tmp_path / "out", *options]
        return subprocess.run(arguments, env=os.environ | offline, capture_output=True, text=True)

    for refused in (run(), run("--weights", tmp_path / "weights")):
        assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
        assert "cosal download dinov2" in refused.stderr
    assert command("download", "dinov2", "--weights", tmp_path / "weights").returncode == 0
    assert run("--weights", tmp_path / "weights").returncode == 0


class Greedy(torch.nn.Module):
    """It runs out of memory beyond three rows, and is slow enough for calls to pile up."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def forward(self, values):
        self.sizes.append(len(values))
        time.sleep(0.05)
        if len(values) > 3 or values.min() < 0:
            raise torch.OutOfMemoryError
        return 2 * values


def test_waiting_calls_are_batched_and_a_batch_too_large_is_halved():
    network = BatchedNetwork(module := Greedy(), "cpu")
    with ThreadPoolExecutor(12) as pool:
        doubled = list(pool.map(lambda number: network(np.float32([[number]]))[0].item(), range(24)))
    assert doubled == list(range(0, 48, 2))
    assert max(module.sizes) > 3 >= network.largest_batch > 1
    with pytest.raises(torch.OutOfMemoryError):
        network(np.float32([[-1]]))


def test_a_photos_features_do_not_depend_on_its_batch(cups):
    network, pixels = (
        Dinov2(locate(DINOV2), 112, skipped=16),
        torch.tensor(np.stack([each[:112, :112] for each, _ in cups[:2]])),
    )
    assert network(pixels)[0][1].numpy() == pytest.approx(network(pixels[1:])[0][0].numpy(), abs=2e-3)


def test_the_gpu_path_gives_the_same_masks_when_it_is_run_on_the_cpu(fast, cups, monkeypatch):
    def load_module(name, build, *_, **__):
        return BatchedNetwork(build(), "cpu")

    photos = [pixels for pixels, _ in cups[:2]]
    exported = fast.detect(photos)
    for module in ("backbone", "decoding"):
        monkeypatch.setattr(f"cosal.networks.{module}.load_network", load_module)
    assert min(jaccard(a.mask, b.mask) for a, b in zip(exported, cosal.detect(photos), strict=True)) > 0.98


@pytest.mark.parametrize("variant", [SMALL, BASE], ids=["small", "base"])
def test_eight_bits_keep_the_features(variant, cups):
    pixels = resize(cups[0][0], (336, 336))
    found = Backbone(24, Placement(), variant=variant)(pixels).features[-1]
    exact = TorchNetwork(Dinov2(locate(variant.weights), 336), "cpu")(pixels[None])[0][0, -1]
    assert 0.975 < (unit(found) * unit(exact)).sum(axis=-1).mean() < 0.9999


def test_once_prepared_it_runs_without_torch(fast, cups, tmp_path, save):
    paths = [save(cups[index][0], tmp_path / f"{index}.png") for index in range(2)]
    fast.detect(paths)
    program = "import cosal, sys; cosal.detect(sys.argv[1:], device='cpu'); assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program, *paths]).returncode == 0


def test_the_packaged_weights_stay_small():
    assert WEIGHTS.stat().st_size < 8e6
