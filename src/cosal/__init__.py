"""Give it photos that share an object, and it marks that object in each one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cosal.errors import CosalError, UnreadableImageError, UsageError, WeightsError

if TYPE_CHECKING:
    from cosal.api import Detector, detect
    from cosal.evaluation import evaluate
    from cosal.values import Box, Result

__all__ = [
    "Box",
    "CosalError",
    "Detector",
    "Result",
    "UnreadableImageError",
    "UsageError",
    "WeightsError",
    "detect",
    "evaluate",
]

# Imported on first use, so that `cosal --help` starts at once.
_HOMES = {"Detector": "api", "detect": "api", "evaluate": "evaluation", "Box": "values", "Result": "values"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cosal' has no attribute {name!r}")
    return getattr(import_module(f"cosal.{_HOMES[name]}"), name)
