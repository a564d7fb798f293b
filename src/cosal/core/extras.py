"""Some features need an extra, which the default install leaves out."""

import json
import shlex
from importlib.metadata import distribution
from importlib.util import find_spec
from typing import Literal
from urllib.parse import urlsplit
from urllib.request import url2pathname

from cosal.core.errors import UsageError

Extra = Literal["papers", "gpu", "cluster"]

MODULES: dict[Extra, tuple[str, ...]] = {
    "papers": ("matplotlib", "numba", "scipy", "skimage", "sklearn", "torch", "transformers"),
    "gpu": ("torch", "transformers"),
    "cluster": ("ray",),
}


def has_extra(extra: Extra) -> bool:
    return all(map(find_spec, MODULES[extra]))


def require(extra: Extra, feature: str) -> None:
    """Refuse a feature whose extra is missing, with the command that installs it."""
    if not has_extra(extra):
        raise UsageError(f"{feature} needs the {extra} extra: pip install {shlex.quote(_requirement(extra))}")


def _requirement(extra: Extra) -> str:
    """Name the place that cosal was installed from, since a package index may have another project of its name."""
    origin = json.loads(distribution("cosal").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"cosal[{extra}] @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    address = urlsplit(origin.get("url", "file:."))
    return f"{url2pathname(address.path)}[{extra}]" if address.scheme == "file" else f"cosal[{extra}] @ {origin['url']}"
