"""Rebuild the decoder's weights from a DUTS folder. Run it again to resume."""

import argparse
from pathlib import Path

import cv2
import torch
from safetensors.torch import save

from cosal.core.files import write_atomically
from cosal.networks.pytorch.decoder import Decoder
from cosal.networks.weights import DECODER
from training.catalogue import build_catalogue
from training.corpus import build_corpus
from training.duts import Duts
from training.outlines import train_outlines
from training.projection_heads import fit_projection_heads
from training.selection import train_selection, validate_selection


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("duts", type=Path, help="a folder with DUTS-TR-Image and DUTS-TR-Mask below it")
    parser.add_argument("work", type=Path, help="a folder for cached features and checkpoints (14 GB)")
    parser.add_argument("--output", type=Path, default=DECODER)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--outline-steps", type=int, default=7000)
    parser.add_argument("--selection-steps", type=int, default=3000)
    arguments = parser.parse_args()
    # The networks are too small to gain much from more threads, and one gives the same sums on any machine.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)

    duts, work, seed = Duts.find(arguments.duts), arguments.work / f"seed-{arguments.seed}", arguments.seed
    samples = build_corpus(duts, work, validation=False, seed=seed)
    decoder = Decoder()
    # Pairs teach which object is meant. They show no outline that the other composites lack.
    outlined = [sample for sample in samples if sample.kind != "pair"]
    decoder.objectness_head, decoder.mask_decoder = train_outlines(outlined, arguments.outline_steps, work, seed)
    fit_projection_heads(decoder, samples)
    catalogue = build_catalogue(duts, samples, decoder.objectness_head, decoder.projection_head)
    decoder.cosaliency_head = train_selection(catalogue, arguments.selection_steps, work, seed)
    write_atomically(arguments.output, save({name: value.contiguous() for name, value in decoder.state_dict().items()}))

    aside = build_corpus(duts, work, validation=True, seed=seed)
    unseen = build_catalogue(duts, aside, decoder.objectness_head, decoder.projection_head, catalogue.person_finder)
    for name, groups in (("training", catalogue), ("validation", unseen)):
        print(f"losses on the {name} classes: {validate_selection(decoder.cosaliency_head, groups)}")


main()
