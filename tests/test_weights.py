"""Weights come from the hub or a folder, and only the right ones are used."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from cosal.core.errors import WeightsError
from cosal.networks import weights
from cosal.networks.weights import BUNDLE, DINOV2, GRAPHS, PRETRAINED, download, locate, weights_digest


@pytest.fixture
def photos(cups, tmp_path, save):
    return [save(pixels, tmp_path / "in" / f"{index}.png") for index, (pixels, _) in enumerate(cups[:2])][-1].parent


def test_weights_load_from_a_named_folder_without_the_hub(command, photos, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}

    def run(*options):
        arguments = [sys.executable, "-m", "cosal", "run", photos, "-o", tmp_path / "out", *options]
        return subprocess.run(arguments, env=os.environ | offline, capture_output=True, text=True)

    for refused in (run(), run("--weights", tmp_path / "weights")):
        assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
        assert "cosal download dinov2" in refused.stderr
    assert command("download", "dinov2", "--weights", tmp_path / "weights").returncode == 0
    assert (tmp_path / "weights" / "dinov2" / "model.safetensors").is_file()  # Users' folders have this layout.
    assert run("--weights", tmp_path / "weights").returncode == 0


DAMAGE = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[:-1001],
    "zeroed": lambda content: content[: len(content) // 2].ljust(len(content), b"\0"),
    "one bit": lambda content: content[:-1] + bytes([content[-1] ^ 1]),
    "another network": lambda content: BUNDLE.read_bytes(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_weights_are_named_in_one_line(damage, command, photos, tmp_path):
    file = download(DINOV2, tmp_path / "weights") / "model.safetensors"
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    refused = command("run", photos, "-o", tmp_path / "out", "--weights", tmp_path / "weights")
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert f"{file} is damaged" in refused.stderr


def test_downloading_mends_the_hubs_cache_from_the_pinned_revision(tmp_path, monkeypatch):
    sound = locate(DINOV2)
    cached = tmp_path.joinpath(*sound.parts[-4:])
    cached.parent.mkdir(parents=True)
    cached.write_bytes(b"cut short")

    def fetch(repository, file, revision, force_download):
        assert (revision, force_download) == (DINOV2.revision, True)
        return shutil.copyfile(sound, cached)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fetch)
    with pytest.raises(WeightsError, match="`cosal download dinov2`"):
        locate(DINOV2)
    download(DINOV2)
    assert locate(DINOV2) == cached


def test_the_digest_covers_the_heads_the_graphs_and_the_revisions(tmp_path, monkeypatch):
    digest = weights_digest.__wrapped__
    monkeypatch.setattr(weights, "GRAPHS", shutil.copytree(GRAPHS, tmp_path / "graphs"))
    monkeypatch.setattr(weights, "BUNDLE", shutil.copyfile(BUNDLE, tmp_path / "decoder"))
    digests = [digest()]
    for path in (tmp_path / "decoder", tmp_path / "graphs" / "mask_decoder.onnx"):
        path.write_bytes(path.read_bytes() + b"\0")
        digests.append(digest())
    monkeypatch.setitem(PRETRAINED, "dinov2", replace(DINOV2, revision="0" * 40))
    assert len({*digests, digest()}) == 4
