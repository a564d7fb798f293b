"""Give it photos that share an object, and it marks that object in each one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cosal.errors import CosalError, UnreadableImageError, UsageError, WeightsError

if TYPE_CHECKING:
    from cosal.api import Detector, Model, detect, load
    from cosal.evaluation import evaluate
    from cosal.jobs import export, run
    from cosal.result import Result
    from cosal.values import Box

__all__ = [
    "Box",
    "CosalError",
    "Detector",
    "Model",
    "Result",
    "UnreadableImageError",
    "UsageError",
    "WeightsError",
    "detect",
    "evaluate",
    "export",
    "load",
    "run",
]

# Imported on first use, so that `cosal --help` starts at once.
_HOMES = {
    **dict.fromkeys(("Detector", "Model", "detect", "load"), "api"),
    **dict.fromkeys(("export", "run"), "jobs"),
    "evaluate": "evaluation",
    "Box": "values",
    "Result": "result",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cosal' has no attribute {name!r}")
    return getattr(import_module(f"cosal.{_HOMES[name]}"), name)
