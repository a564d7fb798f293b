"""The `cosal` command: parse, call, show."""

from cosal.cli.commands import main

__all__ = ["main"]
