"""The `cosal` command parses, calls and shows."""

from cosal.cli.commands import main

__all__ = ["main"]
