"""Where networks run, and where their weights lie."""

import ctypes
import platform
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from cosal.errors import UsageError
from cosal.values import DeviceName

Device = Literal["cpu", "cuda", "mps"]


@dataclass(frozen=True)
class Placement:
    """What every network is loaded with."""

    device: Device = "cpu"
    weights: Path | None = None
    """A folder that `cosal download --weights` filled, or None for the model hub."""


def choose_device(name: DeviceName) -> Device:
    """Resolve `auto`, and refuse a device that this machine lacks."""
    if name not in get_args(DeviceName):
        raise UsageError(f"unknown device {name!r}: choose from {', '.join(get_args(DeviceName))}")
    if name == "cpu" or (name == "auto" and not _may_have_gpu()):
        return "cpu"
    import torch

    found: dict[Device, bool] = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name == "auto":
        return next((device for device, available in found.items() if available), "cpu")
    if not found[name]:
        raise UsageError(f"device {name} is not available to PyTorch on this machine")
    return name


def _may_have_gpu() -> bool:
    """Rule a GPU out without the seconds that importing torch takes."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
