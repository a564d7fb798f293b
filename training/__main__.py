"""Make the packaged weights from DUTS and COCO photos. Run it again to resume."""

import argparse
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file, save

from cosal.consensus.projection import Projection
from cosal.core.files import write_atomically
from cosal.core.types import Array
from cosal.core.workers import threads_a_task
from cosal.networks.weights import BUNDLE
from training.catalogue import open_catalogue, write_catalogue
from training.choice import draw_background, train_choice
from training.coco import read_list
from training.composites import Composer
from training.corpus import open_corpus, write_corpus
from training.duts import Duts
from training.edges import train_refiner, write_mattes
from training.loop import Schedule, trained_state
from training.objects import train_apart, train_objects
from training.outlines import train_outlines
from training.processes import side_by_side
from training.projection import write_projection

SCHEDULES = {"objects": (3200, 16), "apart": (900, 16), "outlines": (2400, 16), "choice": (3800, 8)}
REFINER_SCHEDULES = {"matting": (12000, 16), "upsampling": (6000, 16)}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("duts", type=Path, help="a folder with DUTS-TR-Image and DUTS-TR-Mask below it")
    parser.add_argument("work", type=Path, help="a folder for cached features and checkpoints (25 GB)")
    parser.add_argument("--coco", type=Path, nargs="+", required=True, help="folders that training.label_coco wrote")
    parser.add_argument("--photos", type=Path, required=True, help="the folder below which their photos lie")
    parser.add_argument("--withhold", type=Path, help="a file of classes, one a line, to keep out of every loss")
    parser.add_argument("--output", type=Path, default=BUNDLE)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1, help="the share of the scenes to make, for a quick trial")
    for stage, schedule in (SCHEDULES | REFINER_SCHEDULES).items():
        parser.add_argument(f"--{stage}", type=int, nargs=2, metavar=("STEPS", "BATCH"), default=schedule)
    return parser.parse_args()


def write_bundle(path: Path, work: Path, background: Array) -> None:
    """Gather what the stages left in `work`, in 16 bits."""
    parts: Mapping[str, Mapping[str, Array]] = {
        "object_head.": trained_state(work / "apart.pt"),
        "mask_decoder.": trained_state(work / "outlines.pt"),
        "": trained_state(work / "choice.pt"),
        **{f"{stage}_head.": trained_state(work.parent / f"{stage}.pt") for stage in REFINER_SCHEDULES},
        "projection.": load_file(work / "projection.safetensors"),
        "background.": {"descriptors": background},
    }
    arrays = {prefix + name: np.asarray(each) for prefix, named in parts.items() for name, each in named.items()}
    halved = {
        name: each.astype(np.float16 if each.dtype.kind == "f" else each.dtype, "C") for name, each in arrays.items()
    }
    write_atomically(path, save(halved))


def run_stages(arguments: argparse.Namespace) -> None:
    seed, shared = arguments.seed, arguments.work / f"seed-{arguments.seed}"
    withheld = set(arguments.withhold.read_text().split()) if arguments.withhold else set()
    work = shared / (f"without-{arguments.withhold.stem}" if withheld else "all")
    objects, apart, outlines, choice = (Schedule(*getattr(arguments, stage)) for stage in SCHEDULES)

    coco = [photo for folder in arguments.coco for photo in read_list(folder, arguments.photos)]
    duts = Duts.find(arguments.duts)
    makers = Composer(duts, coco).makers(seed, arguments.scale)
    side_by_side(partial(write_corpus, makers, shared / "corpus"))
    samples = open_corpus(shared / "corpus")
    side_by_side(
        partial(train_objects, samples, withheld, objects, work / "objects.pt", seed),
        partial(write_projection, samples, withheld, work / "projection.safetensors", seed),
    )
    side_by_side(partial(train_apart, samples, withheld, apart, work / "objects.pt", work / "apart.pt", seed))
    projection = Projection(**load_file(work / "projection.safetensors"))
    side_by_side(partial(write_catalogue, samples, work / "apart.pt", projection, work / "catalogue"))
    scenes = open_catalogue(samples, withheld, work / "catalogue")
    background = draw_background(scenes, seed)
    side_by_side(
        partial(train_choice, scenes, projection, background, choice, work / "choice.pt", seed),
        partial(train_outlines, scenes, outlines, work / "outlines.pt", seed),
    )
    # The refiners know no classes, so they serve whichever are withheld.
    side_by_side(partial(write_mattes, duts, shared / "mattes.pt", seed, arguments.scale))
    refiners = (
        (f"{each}_head", Schedule(*getattr(arguments, each)), shared / f"{each}.pt") for each in REFINER_SCHEDULES
    )
    side_by_side(*(partial(train_refiner, duts, shared / "mattes.pt", *each, seed) for each in refiners))
    write_bundle(arguments.output, work, background)


if __name__ == "__main__":
    cv2.setNumThreads(1)  # Processes fill the cores instead.
    with threads_a_task(1):
        run_stages(parse())
