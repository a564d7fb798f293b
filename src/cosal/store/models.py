"""Saved models: safetensors files, which hold numbers and text and no code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from cosal.errors import UsageError
from cosal.store.files import write_atomically
from cosal.values import Array

FORMAT = 1


def write_model(path: Path, method: str, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    check_model_path(path)
    about = json.dumps({"format": FORMAT, "method": method, "settings": settings})
    write_atomically(path, save({name: np.ascontiguousarray(each) for name, each in arrays.items()}, {"cosal": about}))


def check_model_path(path: Path) -> None:
    try:
        if path.exists():
            read_model(path)
    except UsageError:
        raise UsageError(f"{path} exists and is not a cosal model: choose another name") from None


def read_model(path: Path) -> tuple[str, dict[str, Any], dict[str, Array]]:
    """Its method, settings and arrays."""
    if not path.is_file():
        raise UsageError(f"{path} is not a file")
    try:
        with safe_open(path, "np") as file:
            about, names = json.loads(file.metadata()["cosal"]), file.keys()
            if about["format"] > FORMAT:
                raise UsageError(f"{path} is from a newer cosal: upgrade this one")
            return about["method"], about["settings"], {name: file.get_tensor(name) for name in names}
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError):
        raise UsageError(f"{path} is not a cosal model, or is damaged") from None
