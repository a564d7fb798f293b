"""Run the installed command as a user would, and measure it."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

COSAL = [sys.executable, "-m", "cosal"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float


def timed(*arguments: object) -> Cost:
    """The wall time and peak memory of one whole command, start-up included."""
    start = time.perf_counter()
    process = subprocess.Popen([*COSAL, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"cosal {arguments[0]} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


def yardstick() -> float:
    """Measured in a process of its own, so that torch does not count towards any command's memory."""
    return float(subprocess.check_output([sys.executable, Path(__file__).with_name("yardstick.py")]))


def scores(predictions: Path, truth: Path) -> dict:
    return json.loads(subprocess.check_output([*COSAL, "eval", predictions, truth, "--json"]))


def print_row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print("|" + "---|" * len(cells))
