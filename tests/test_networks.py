"""Each packaged graph equals its PyTorch module, and each module its published model."""

import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from cosal.consensus.projection import unit
from cosal.core.maps import jaccard, resize
from cosal.networks.backbone import Backbone, define_backbone
from cosal.networks.graph import GraphNetwork, import_runtime
from cosal.networks.placement import Placement
from cosal.networks.pytorch.running import run_module
from cosal.networks.pytorch.tensors import standardize
from cosal.networks.quantization import quantize
from cosal.networks.resampling import resample_square
from cosal.networks.sam import Sam
from cosal.networks.weights import BUNDLE, DINOV2, GRAPHS, SAM

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "training" / "graphs.py"))
NAMES = sorted(path.stem for path in GRAPHS.glob("*.onnx"))


@pytest.fixture(scope="module")
def graphs():
    return {graph.definition.name: graph for graph in SCRIPT["packaged_graphs"]()}


def test_the_package_holds_the_scripts_graphs_without_weights_or_paths(graphs):
    assert sorted(graphs) == NAMES
    for path in GRAPHS.iterdir():
        content = path.read_bytes()
        assert len(content) < 150_000
        assert [trace for trace in (b".py", b"site-packages", b"stack_trace") if trace in content] == []
    assert BUNDLE.stat().st_size < 8e6


@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith("dinov2")])
def test_an_eight_bit_graph_keeps_its_modules_features(name, graphs, cups):
    definition, [example], _ = graphs[name]
    pixels = resize(cups[0][0], example.shape[1:3])[None]
    found, exact = GraphNetwork(definition)(pixels), run_module(definition.module(), "cpu", pixels)
    cosines = (unit(found[0]) * unit(exact[0])).sum(axis=-1).mean(axis=(0, 2, 3))
    assert 0.975 < cosines.min() <= cosines.max() < 0.9999
    assert np.corrcoef(found[1].ravel(), exact[1].ravel())[0, 1] > 0.95


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith(("dinov2", "sam-encoder"))])
def test_a_graph_equals_its_module_after_retraining(name, graphs):
    definition, example, _ = graphs[name]
    random = np.random.default_rng(0)
    weights = [(key, np.asarray(a * random.uniform(0.8, 1.2, a.shape), a.dtype)) for key, a in definition.weights()]
    retrained = replace(definition, weights=lambda: weights)
    for found, exact in zip(
        GraphNetwork(retrained)(*example), run_module(retrained.module(), "cpu", *example), strict=True
    ):
        np.testing.assert_allclose(found, exact, atol=1e-6 + 1e-4 * np.abs(exact).max())


def test_the_script_builds_a_graph_that_runs(graphs, tmp_path, monkeypatch):
    definition, example, _ = graphs["cosaliency_head"]
    [packaged] = GraphNetwork(definition)(*example)
    monkeypatch.setattr("cosal.networks.graph.GRAPHS", tmp_path)
    monkeypatch.setattr(sys, "argv", ["graphs", definition.name])
    SCRIPT["main"]()
    np.testing.assert_allclose(GraphNetwork(definition)(*example)[0], packaged, atol=1e-6)


def test_sam_matches_the_transformers_implementation(cups):
    from transformers import Sam2Model

    (pixels, truth), sam = cups[0], Sam(Placement())
    published = Sam2Model.from_pretrained(SAM.repository, revision=SAM.revision).requires_grad_(False)
    expected = published.get_image_embeddings(standardize(torch.tensor(resize(pixels, (1024, 1024)))[None]))
    embedding = sam.embed(pixels)
    for found, exact in zip(embedding, expected, strict=True):
        np.testing.assert_allclose(found, exact, atol=1e-3)
    places = np.argwhere(truth)[:, ::-1] / truth.shape[::-1]
    for points, kinds in (([places.mean(axis=0)], [1]), ([places.min(axis=0), places.max(axis=0)], [2, 3])):
        logits, scores = sam.outline(embedding, np.array(points))
        prompt = torch.tensor(1024 * np.float32([[points]]))
        exact = published(image_embeddings=expected, input_points=prompt, input_labels=torch.tensor([[kinds]]))
        np.testing.assert_allclose(logits, exact.pred_masks[0, 0], atol=5e-3)
        np.testing.assert_allclose(scores, exact.iou_scores[0, 0], atol=1e-4)
    assert max(jaccard(resize(guess, truth.shape) > 0, truth) for guess in logits) > 0.9


def test_dinov2_matches_the_transformers_implementation_at_a_grid_without_a_graph(cups):
    from transformers import AutoModel

    pixels = resize(cups[0][0], (112, 112))
    published = AutoModel.from_pretrained(DINOV2.repository, revision=DINOV2.revision).requires_grad_(False)
    expected = published(standardize(torch.tensor(pixels)[None])).last_hidden_state[0, 5:]
    np.testing.assert_allclose(Backbone(8, Placement())(pixels).features[-1].reshape(64, -1), expected, atol=2e-3)


def test_a_photos_features_do_not_depend_on_its_batch(cups):
    module, pixels = define_backbone(8, 16).module(), np.stack([each[:112, :112] for each, _ in cups[:2]])
    together, alone = run_module(module, "cpu", pixels)[0], run_module(module, "cpu", pixels[1:])[0]
    np.testing.assert_allclose(together[1], alone[0], atol=2e-3)


@pytest.mark.parametrize("side", [8, 24, 32, 37, 48])
def test_positions_are_resampled_as_pytorch_resamples_them(side):
    values = np.random.default_rng(0).normal(size=(37, 37, 5)).astype(np.float32)
    batch = torch.tensor(values).permute(2, 0, 1)[None]
    expected = torch.nn.functional.interpolate(batch, (side, side), mode="bicubic", antialias=True)
    # PyTorch's own last bit differs between processors.
    np.testing.assert_allclose(resample_square(values, side), expected[0].permute(1, 2, 0), atol=2e-5)


def test_weights_are_rounded_as_onnx_runtime_rounds_them():
    import_runtime()
    from onnx import TensorProto
    from onnxruntime.quantization.quant_utils import quantize_data

    matrix = np.random.default_rng(0).normal(size=(6, 200)).astype(np.float32)
    matrix[0], matrix[1, :4] = 0, (64, 0.5, 1.5, -2.5)
    rows = [quantize_data(row, TensorProto.INT8, symmetric=True, reduce_range=True) for row in matrix]
    found = dict(quantize([("w", matrix)]))
    for name, expected in zip(("w_zero_point", "w_scale", "w_quantized"), zip(*rows, strict=True), strict=True):
        assert np.array_equal(found[name].T, expected)


QUIET_RUN = """
import logging, os, sys
import cosal
from cosal.networks.placement import Placement
from cosal.networks.sam import Sam

def settings():
    root = logging.root
    return root.level, root.handlers[:], root.manager.disable, os.getenv("ORT_DISABLE_TELEMETRY")

requests = []
sys.addaudithook(lambda event, details: event in ("socket.connect", "socket.getaddrinfo") and requests.append(details))
logging.disable(logging.DEBUG)
before = settings()
cosal.detect(sys.argv[1:], device="cpu")
Sam(Placement())
assert settings() == before and not requests, requests
assert not {"torch", "transformers", "onnx"} & set(sys.modules)
"""


def test_a_run_needs_no_pytorch_and_leaves_no_trace(graphs, cups, tmp_path, save, monkeypatch):
    from huggingface_hub.constants import HF_HUB_CACHE

    paths = [save(cups[index][0], tmp_path / f"{index}.png") for index in range(2)]
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HF_HUB_CACHE", HF_HUB_CACHE)
    for name in ("HOME", "HF_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(home))
    for name in ("ORT_DISABLE_TELEMETRY", "CI"):
        monkeypatch.delenv(name, raising=False)
    subprocess.run([sys.executable, "-c", QUIET_RUN, *paths], check=True)
    assert list(home.iterdir()) == []  # ONNX Runtime's telemetry would keep a device identifier here.
