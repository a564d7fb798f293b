"""Run the installed command as a user would, and measure it."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

COSAL = [sys.executable, "-m", "cosal"]
# A child starts with its parent's peak memory, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float


def timed(*arguments: object) -> Cost:
    """Return the wall time and peak memory of one whole command, start-up included."""
    seconds, peak = subprocess.check_output([sys.executable, "-c", LAUNCHER, *COSAL, *map(str, arguments)]).split()
    return Cost(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9)


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def yardstick() -> float:
    """Measure it in a process of its own, so that torch does not count towards any command's memory."""
    return float(subprocess.check_output([sys.executable, Path(__file__).with_name("yardstick.py")]))


def scores(predictions: Path, truth: Path) -> dict:
    return json.loads(subprocess.check_output([*COSAL, "eval", predictions, truth, "--json"]))
