"""A placement says where networks run, and where their weights lie."""

import ctypes
import platform
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from cosal.core.errors import UsageError
from cosal.core.extras import has_extra, require

Device = Literal["cpu", "cuda", "mps"]


@dataclass(frozen=True)
class Placement:
    """Every network is loaded with one of these."""

    device: Device = "cpu"
    weights: Path | None = None
    """This is a folder that `cosal download --weights` filled, or None for the model hub."""


def checked_device(name: str) -> str:
    if name not in ("auto", *get_args(Device)):
        raise UsageError(f"unknown device {name!r}: choose from auto, {', '.join(get_args(Device))}")
    return name


def choose_device(name: str) -> Device:
    """Resolve `auto`, and refuse a device that this machine lacks."""
    if name == "cpu" or (name == "auto" and not (_may_have_gpu() and has_extra("gpu"))):
        return "cpu"
    require("gpu", f"--device {name}")
    import torch

    found: dict[Device, bool] = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    for device, available in found.items():
        if available and name in (device, "auto"):
            return device
    if name != "auto":
        raise UsageError(f"device {name} is not available to PyTorch on this machine")
    return "cpu"


def _may_have_gpu() -> bool:
    """Rule a GPU out without the seconds that importing torch takes."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
