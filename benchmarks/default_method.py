"""The default method's table: accuracy, speed, memory, absent objects and confidence, for each quality.

DATA holds the sets icoseg, pascal, msrc and clutter, each with images/<group>/ and masks/<group>/.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import numpy as np
from measure import print_heading, print_row, scores, timed, yardstick
from sklearn.metrics import roc_auc_score

import cosal
from cosal.maps import jaccard
from cosal.reading.masks import read_mask

SETS = ("icoseg", "pascal", "msrc", "clutter")
MEMBERS, STRANGERS, DRAWS = 20, 5, 3


def records(output: Path) -> list[dict]:
    return json.loads((output / "results.json").read_text())["images"]


def measure_sets(data: Path, work: Path, quality: str) -> dict[str, object]:
    rows: dict[str, object] = {}
    yardsticks, memory, failed, doubts = [], [], [], []
    for name in SETS:
        unit = yardstick()
        cost = timed("run", data / name / "images", "-o", work / name, "--quality", quality)
        found = scores(work / name, data / name / "masks")
        rows |= {f"{name} S": found["s_measure"], f"{name} Jaccard": found["jaccard"]}
        yardsticks.append((cost.seconds / unit, found["images"]))
        memory.append(cost.gigabytes)
        for record in records(work / name):
            masks = (read_mask(root / name / "masks" / f"{record['name']}.png") for root in (work, data))
            failed.append(jaccard(*masks) < 0.5)
            doubts.append(-record["confidence"])
    total, photos = np.sum(yardsticks, axis=0)
    doubtful = np.argsort(doubts)[-len(doubts) // 5 :]
    return rows | {
        "yardsticks a photo": f"{total / photos:.2f}",
        "yardsticks a photo, slowest set": f"{max(time / count for time, count in yardsticks):.2f}",
        "peak memory, GB": f"{max(memory):.2f}",
        "confidence: AUC for Jaccard under 0.5": float(roc_auc_score(failed, doubts)),
        "share of those in the least confident fifth": float(np.array(failed)[doubtful].sum() / sum(failed)),
    }


def measure_strangers(images: Path, quality: str) -> dict[str, object]:
    """Each full twenty of a class gets five photos of other classes. A photo filed under both is no stranger."""
    detector, encodings = cosal.Detector(quality=quality), {}
    encode = detector.method.encode
    # Each photo turns up in several groups, and need be encoded only once.
    detector.method.encode = lambda photo: (
        encodings.get(photo.digest) or encodings.setdefault(photo.digest, encode(photo))
    )
    random, everything, absent = np.random.default_rng(0), sorted(images.glob("*/*")), []
    for folder in sorted(images.iterdir()) * DRAWS:
        members = sorted(folder.iterdir())
        contents = {photo.read_bytes() for photo in members}
        others = [photo for photo in everything if photo.read_bytes() not in contents]
        for start in range(0, len(members) - MEMBERS + 1, MEMBERS):
            group = [*members[start : start + MEMBERS], *random.choice(others, STRANGERS, replace=False)]
            absent.append([not result.present for result in detector.detect(group)])
    return {
        "strangers that come back empty": float(np.mean(np.array(absent)[:, MEMBERS:])),
        "members that come back empty": float(np.mean(np.array(absent)[:, :MEMBERS])),
    }


def measure_ten(photos: list[Path], work: Path, quality: str) -> dict[str, object]:
    """The first run also prepares the networks, and the median leaves it out."""
    times = [timed("run", *photos, "-o", work / f"ten-{run}", "--quality", quality).seconds for run in range(3)]
    return {"yardsticks for ten photos, with start-up": f"{statistics.median(times) / yardstick():.1f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quality", nargs="+", default=["fast", "best"], choices=["fast", "best"])
    parser.add_argument("--keep", type=Path, help="write the runs here, not to a temporary folder")
    arguments = parser.parse_args()
    pascal, columns = arguments.data / "pascal" / "images", []
    with tempfile.TemporaryDirectory() as scratch:
        for quality in arguments.quality:
            work = (arguments.keep or Path(scratch)) / quality
            ten = measure_ten(sorted(pascal.glob("*/*"))[:10], work, quality)
            columns.append(measure_sets(arguments.data, work, quality) | ten | measure_strangers(pascal, quality))
    print(f"One yardstick is {yardstick():.3f} s.\n")
    print_heading("", *arguments.quality)
    for name in columns[0]:
        print_row(name, *(column[name] for column in columns))


if __name__ == "__main__":
    main()
