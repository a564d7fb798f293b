"""Compare `cosal eval` with PySODMetrics, for agreement and speed.

PySODMetrics pins old libraries, so it needs an environment of its own: name that environment's Python.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

from benchmarks.measure import scores, timed
from benchmarks.tables import table

PEER = """
import json, pathlib, sys
import cv2, py_sod_metrics as peer
maps, truth = map(pathlib.Path, sys.argv[1:])
measures, found = [peer.Smeasure(), peer.Fmeasure(), peer.Emeasure(), peer.MAE()], {}
for path in truth.rglob("*.png"):
    pair = cv2.imread(str(maps / path.relative_to(truth)), 0), cv2.imread(str(path), 0)
    for measure in measures:
        measure.step(*pair)
for measure in measures:
    found |= measure.get_results()
print(json.dumps({"s_measure": found["sm"], "max_f": found["fm"]["curve"].max(), "adaptive_f": found["fm"]["adp"],
                  "max_e": found["em"]["curve"].max(), "mae": found["mae"]}))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("maps", "truth", "peer_python"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    ours, start = scores(arguments.maps, arguments.truth), time.perf_counter()
    theirs = subprocess.check_output(
        [arguments.peer_python, "-W", "ignore", "-c", PEER, arguments.maps, arguments.truth]
    )
    peer_seconds = time.perf_counter() - start
    rows = [[name, f"{ours[name]:.6f}", f"{value:.6f}"] for name, value in json.loads(theirs).items()]
    rows.append(["seconds", timed("eval", arguments.maps, arguments.truth).seconds, peer_seconds])
    print(table("The scorer", ["", "cosal", "PySODMetrics"], rows))


if __name__ == "__main__":
    main()
