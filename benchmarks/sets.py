"""Accuracy, time and memory of one method on whole data sets, as a Markdown table.

Each set is a folder with images/<group>/ and masks/<group>/. Options after the sets go to `cosal run`.
"""

import argparse
import tempfile
from pathlib import Path

from measure import print_heading, print_row, scores, timed, yardstick

MEASURES = {
    "ap": "AP",
    "paper_f": "paper F",
    "s_measure": "S",
    "max_f": "max F",
    "mae": "MAE",
    "jaccard": "Jaccard",
    "pixel_accuracy": "pixel accuracy",
    "corloc": "CorLoc",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--keep", type=Path, help="write the runs here, not to a temporary folder")
    arguments, options = parser.parse_known_args()
    unit = yardstick()
    print(f"One yardstick is {unit:.3f} s.\n")
    print_heading("set", *MEASURES.values(), "yardsticks a photo", "peak GB")
    with tempfile.TemporaryDirectory() as scratch:
        for folder in arguments.sets:
            output = (arguments.keep or Path(scratch)) / folder.name
            cost = timed("run", folder / "images", "-o", output, *options)
            found = scores(output, folder / "masks")
            speed = cost.seconds / found["images"] / unit
            print_row(folder.name, *(found[name] for name in MEASURES), f"{speed:.2f}", f"{cost.gigabytes:.2f}")


if __name__ == "__main__":
    main()
