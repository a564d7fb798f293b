"""The GPU path is run on a fake device, which is the CPU in half precision."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import cosal
from cosal.core.errors import UsageError
from cosal.core.maps import jaccard
from cosal.networks.heads import load_head
from cosal.networks.placement import Placement, choose_device
from cosal.networks.pytorch.batching import BatchedNetwork
from cosal.networks.sizes import CELL_CUES, GRID, MASK_GRID, PATCH_CUES


@pytest.fixture
def gpu(monkeypatch):
    class FakeGpu(BatchedNetwork):
        calls = 0

        def __init__(self, module, device):
            super().__init__(module, "cpu")

        def __call__(self, *inputs):
            FakeGpu.calls += 1
            return [FakeGpu.spoil(output) for output in super().__call__(*inputs)]

        @staticmethod
        def spoil(output):
            return output

    monkeypatch.setattr("cosal.networks.pytorch.batching.BatchedNetwork", FakeGpu)
    monkeypatch.setattr("cosal.networks.fallback._failed", set())
    monkeypatch.setattr("cosal.networks.placement._may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    return FakeGpu


def crash(*_):
    raise RuntimeError("no kernel image\nCompile with more options")


def test_a_sound_gpu_is_used_and_gives_the_same_masks(gpu, cups, caplog):
    photos = [pixels for pixels, _ in cups[:3]]
    pairs = zip(cosal.detect(photos, device="cpu"), cosal.detect(photos, device="auto"), strict=True)
    assert min(jaccard(a.mask, b.mask) for a, b in pairs) > 0.98
    assert gpu.calls >= 8
    assert "using the CPU" not in caplog.text


@pytest.mark.parametrize("fault", ["wrong", "nan", "shape", "error", "loading", "later"])
def test_a_faulty_gpu_gives_way_to_the_cpu_with_one_message(fault, gpu, caplog):
    shapes = (1, PATCH_CUES, GRID, GRID), (1, CELL_CUES, MASK_GRID, MASK_GRID)
    cues = [np.random.default_rng(0).random(shape, np.float32) for shape in shapes]
    [expected] = load_head("cosaliency_head", Placement())(*cues)
    networks = [load_head("cosaliency_head", Placement("cuda")) for _ in range(2)]
    if fault == "later":
        assert not np.array_equal(networks[0](*cues)[0], expected)
    if fault == "loading":
        gpu.__init__ = crash
    gpu.spoil = {"wrong": np.flip, "nan": lambda out: out * np.nan, "shape": np.squeeze}.get(fault, crash)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(found, expected) for [found] in pool.map(lambda net: net(*cues), networks * 3))
    [message] = caplog.messages
    assert message.endswith("using the CPU instead") and "cuda" in message and "\n" not in message


def test_without_the_extra_auto_is_the_cpu_and_a_gpu_is_refused(gpu, monkeypatch):
    assert choose_device("auto") == "cuda"
    monkeypatch.setattr("cosal.core.extras.find_spec", lambda name: None)
    assert choose_device("auto") == "cpu"
    for name in ("cuda", "mps"):
        with pytest.raises(UsageError, match=rf"^--device {name} needs the gpu extra: pip install .*\[gpu\]"):
            choose_device(name)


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


def test_calls_of_other_shapes_wait_for_their_own_batch():
    network, widths = BatchedNetwork(Greedy(), "cpu"), [1, 2, 2, 1, 2, 1]
    with ThreadPoolExecutor(6) as pool:
        sums = list(pool.map(lambda width: network(np.ones((1, width), np.float32))[0].sum(), widths))
    assert sums == [2 * width for width in widths]
