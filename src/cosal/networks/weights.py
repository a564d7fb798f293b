"""Where pretrained weights come from: the model hub, or a folder that the user names."""

import hashlib
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cosal.core.errors import WeightsError
from cosal.core.files import replacing


@dataclass(frozen=True)
class Pretrained:
    """One repository on the Hugging Face hub."""

    name: str
    repository: str
    revision: str
    files: tuple[str, ...] = ("config.json", "model.safetensors")


DINOV2 = Pretrained("dinov2", "facebook/dinov2-with-registers-small", "0d9846e56b43a21fa46d7f3f5070f0506a5795a9")
DINOV2_BASE = Pretrained(
    "dinov2-base", "facebook/dinov2-with-registers-base", "a1d738ccfa7ae170945f210395d99dde8adb1805"
)
SAM = Pretrained("sam", "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5")
RESNET50 = Pretrained("resnet50", "microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19")
VGG16 = Pretrained("vgg16", "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")
PRETRAINED = {weights.name: weights for weights in (DINOV2, DINOV2_BASE, SAM, RESNET50, VGG16)}


@cache
def weights_digest() -> str:
    """Return a digest that changes with the packaged decoder, a packaged graph or a pinned revision."""
    package = Path(__file__).parent
    digest = hashlib.sha256(" ".join(weights.revision for weights in PRETRAINED.values()).encode())
    for path in [package / "decoder.safetensors", *sorted(package.glob("graphs/*"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def locate(weights: Pretrained, folder: Path | None = None) -> Path:
    """The folder that holds `weights.files`: below `folder` if one is named, else in the hub's cache."""
    if folder is None:
        return [_from_hub(weights, file) for file in weights.files][-1].parent
    for file in weights.files:
        if not (folder / weights.name / file).is_file():
            raise WeightsError(
                f"{folder / weights.name / file} is missing: "
                f"run `cosal download {weights.name} --weights {folder}` where there is a network"
            )
    return folder / weights.name


def download(weights: Pretrained, folder: Path | None = None) -> Path:
    """Fetch weights into the hub's cache, and copy them below `folder` if one is named."""
    cached = locate(weights)
    if folder is None:
        return cached
    for file in weights.files:
        with replacing(folder / weights.name / file) as draft:
            shutil.copyfile(cached / file, draft)
    return folder / weights.name


def _from_hub(weights: Pretrained, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # Asking the cache first saves a request, and a long timeout where there is no network.
    cached = try_to_load_from_cache(weights.repository, file, revision=weights.revision)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(weights.repository, file, revision=weights.revision))
    except Exception as error:  # The hub's HTTP library, and so its errors, differ between its versions.
        raise WeightsError(
            f"cannot download {weights.repository} ({type(error).__name__}): connect to the network, or run "
            f"`cosal download {weights.name} --weights DIR` on another machine, copy DIR here and pass "
            "`--weights DIR`"
        ) from error
