"""Read and write saved models. They are safetensors files, which hold numbers and text and no code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from cosal.core.errors import UsageError
from cosal.core.files import write_atomically
from cosal.core.types import Array

FORMAT = 2
FORMAT_1_PROJECTION = "5b1e8934887903e1"  # That format's features mean nothing under any other.


class Saved(NamedTuple):
    method: str
    settings: dict[str, Any]
    arrays: Mapping[str, Array]


def write_model(path: Path, model: Saved) -> None:
    check_model_path(path)
    about = {"format": FORMAT, "method": model.method, "settings": model.settings}
    arrays = {name: np.ascontiguousarray(each) for name, each in model.arrays.items()}
    about["checksum"] = arrays_digest(arrays)
    write_atomically(path, save(arrays, {"cosal": json.dumps(about)}))


def arrays_digest(arrays: Mapping[str, Array]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for _, array in sorted(arrays.items()))).hexdigest()


def check_model_path(path: Path) -> None:
    """Refuse to replace any file but a model, which may be a damaged one."""
    try:
        if path.exists():
            read_model(path, verify=False)
    except UsageError:
        raise UsageError(f"{path} exists and is not a cosal model: choose another name") from None


def read_model(path: Path, verify: bool = True) -> Saved:
    if not path.is_file():
        raise UsageError(f"{path} is not a file")
    try:
        with safe_open(path, "np") as file:
            about, names = json.loads(file.metadata()["cosal"]), file.keys()
            if about["format"] > FORMAT:
                raise UsageError(f"{path} is from a newer cosal: upgrade this one")
            if verify and about["format"] == 1 and about["descriptors"] != FORMAT_1_PROJECTION:
                raise UsageError(f"{path} was fitted under decoder weights that no release had: fit it again")
            arrays = {name: file.get_tensor(name) for name in names}
            # Files without a checksum are checked only by their method.
            if verify and about.get("checksum") not in (None, arrays_digest(arrays)):
                raise UsageError(f"{path} is damaged: its numbers do not match their checksum")
            return Saved(about["method"], about["settings"], arrays)
    except SafetensorError, KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError:
        raise UsageError(f"{path} is not a cosal model, or is damaged") from None
