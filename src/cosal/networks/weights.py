"""Find, check and read weights: the packaged heads', and pretrained ones from the model hub or a user's folder."""

import hashlib
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import safe_open

from cosal.core.errors import WeightsError
from cosal.core.files import replacing
from cosal.core.types import Array

BUNDLE = Path(__file__).with_name("heads.safetensors")
GRAPHS = Path(__file__).with_name("graphs")
FILE = "model.safetensors"


@dataclass(frozen=True)
class Pretrained:
    """These weights are one file, at one revision of a repository on the Hugging Face hub."""

    name: str
    repository: str
    revision: str
    checksum: int
    """This is what `file_checksum` gives for the file."""


DINOV2 = Pretrained(
    "dinov2", "facebook/dinov2-with-registers-small", "0d9846e56b43a21fa46d7f3f5070f0506a5795a9", 0xDB84C80731DEF2AB
)
SAM = Pretrained("sam", "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5", 0xA6E4B3356973EF79)
RESNET50 = Pretrained("resnet50", "microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19", 0x1D2C0E2A408588F1)
VGG16 = Pretrained("vgg16", "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", 0x073BC5F00AC449F4)
PRETRAINED = {weights.name: weights for weights in (DINOV2, SAM, RESNET50, VGG16)}


@cache
def weights_digest() -> str:
    """Return a digest that changes with the packaged heads, a packaged graph or a pinned revision."""
    digest = hashlib.sha256(" ".join(weights.revision for weights in PRETRAINED.values()).encode())
    for path in [BUNDLE, *sorted(GRAPHS.glob("*.onnx"), key=str)]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def locate(weights: Pretrained, folder: Path | None = None) -> Path:
    """Return the checked file of these weights: below `folder` if one is named, else in the hub's cache."""
    file = folder / weights.name / FILE if folder else _from_hub(weights)
    if not file.is_file():
        fault = "is missing"
    elif file_checksum(file) != weights.checksum:
        fault = f"is damaged, or is not {weights.repository}"
    else:
        return file
    command = shlex.join(["cosal", "download", weights.name, *(["--weights", str(folder)] if folder else [])])
    raise WeightsError(f"{file} {fault}: run `{command}` where there is a network")


def download(weights: Pretrained, folder: Path | None = None) -> Path:
    """Fetch or mend weights in the hub's cache, copy them below `folder` if one is named, and return their folder."""
    if file_checksum(_from_hub(weights)) != weights.checksum:
        _from_hub(weights, again=True)
    cached = locate(weights)
    if folder is None:
        return cached.parent
    with replacing(folder / weights.name / FILE) as draft:
        shutil.copyfile(cached, draft)
    return folder / weights.name


def open_weights(file: Path) -> safe_open:
    # A mapped file would count towards the process's memory, all at once.
    return safe_open(file, "numpy", backend="pread")


def read_weights(file: Path, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Yield the arrays whose names start with `prefix`, under the rest of their names."""
    with open_weights(file) as opened:
        for name in opened.offset_keys():
            if name.startswith(prefix):
                yield name.removeprefix(prefix), opened.get_tensor(name)


def file_checksum(file: Path) -> int:
    """Sum a file's 64-bit words. That finds damage and mix-ups, and unlike a hash is quick enough for every start."""
    total = 0
    with file.open("rb") as stream:
        while block := stream.read(1 << 16):
            total += int(np.frombuffer(block + bytes(-len(block) % 8), "<u8").sum())
    return total % 2**64


def _from_hub(weights: Pretrained, again: bool = False) -> Path:
    from huggingface_hub import constants

    # The hub's own look-up imports its HTTP client, which would add 6% to a run of ten photos.
    folder = "--".join(["models", *weights.repository.split("/")])
    cached = Path(constants.HF_HUB_CACHE, folder, "snapshots", weights.revision, FILE)
    if cached.is_file() and not again:
        return cached
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(weights.repository, FILE, revision=weights.revision, force_download=again))
    except Exception as error:  # The hub's HTTP library, and so its errors, differ between its versions.
        raise WeightsError(
            f"cannot download {weights.repository} ({type(error).__name__}): connect to the network, or run "
            f"`cosal download {weights.name} --weights DIR` on another machine, copy DIR here and pass "
            "`--weights DIR`"
        ) from error
