"""The user's cache: things that cosal can make again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("COSAL_CACHE") or user_cache_path("cosal"))
