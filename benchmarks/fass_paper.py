"""Repeat the FASS paper's experiments. Half of each group is labelled, and only the other half is scored."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from benchmarks.bench import RESULT, Bench, Scored, Variant, overall
from benchmarks.tables import scores_table
from cosal.core.maps import resize
from cosal.core.types import Map, Pixels
from cosal.metrics.curves import plot_precision_recall
from cosal.papers import proposals
from cosal.papers.fass.encoding import FassEncoding

SPLITS = 5
MEASURES = ("ap", "paper_f", "s_measure", "jaccard")
PAPERS_VIEWS = "rgb,lab,hsv,texture,texture_histogram,lbp,shallow,deep"
REPAIRS_OFF = {
    "views": PAPERS_VIEWS,
    "recruit": False,
    "view_weights": "smoothness",
    "links": "all",
    "trust": 0,
    "painting": "flat",
}


def fass(**settings: object) -> Variant:
    return Variant("fass", settings, labels="half", stages=not settings)


def fass_results(bench: Bench) -> Iterator[str]:
    """Score five splits on the first set, as in the paper, and one on the others."""
    for data in bench.sets:
        splits = range(SPLITS if data is bench.sets[0] else 1)
        scored = bench.score(
            data, [replace(each, split=split) for each in (fass(), fass(**REPAIRS_OFF)) for split in splits]
        )
        ours, printed = scored[: len(splits)], scored[len(splits) :]
        rows = {
            "first map": overall(*ours, stage="first map"),
            "fass, printed rules": overall(*printed),
            "fass": overall(*ours),
        }
        if data is bench.sets[0]:
            others = {"saef-stcnn": Variant("saef-stcnn", stages=True), "consensus": Variant()}
            for title, each in zip(others, bench.score(data, list(others.values())), strict=True):
                rows[f"{title}, without labels"] = overall(*(_on_photos_of(each, split) for split in ours))
            plot_precision_recall(rows, bench.work / "fass-curves.png")
        yield scores_table(f"Fig. 3, on {data.name}", rows, MEASURES)


def fass_ablations(bench: Bench) -> Iterator[str]:
    data = bench.sets[0].subset()
    ablations = {
        "all": {},
        "without MVL": {"multi_view": False},
        "without MVL and GSO": {"multi_view": False, "graph_learning": False},
    }
    variants = {f"printed rules, {name}": fass(**REPAIRS_OFF, **each) for name, each in ablations.items()}
    variants |= {f"defaults, {name}": fass(**each) for name, each in ablations.items()}
    yield scores_table(f"Fig. 5a, on the {data.name}", bench.table(data, variants), MEASURES)
    undone = {f"`{name}` as printed": fass(**{name: value}) for name, value in REPAIRS_OFF.items()}
    yield scores_table(
        f"Each repair undone, on the {data.name}", bench.table(data, {"defaults": fass(), **undone}), MEASURES
    )

    firsts = {"decoder": fass()}
    for first in (proposals.mst, proposals.mb_plus):
        firsts[first.__name__] = replace(fass(), tweak=first.__name__, alter=partial(_starting_from, first))
    rows = {}
    for name, variant in firsts.items():
        ours, printed = bench.score(data, [variant, replace(variant, settings=REPAIRS_OFF)])
        rows |= {
            name: overall(ours, stage="first map"),
            f"{name}, printed rules": overall(printed),
            f"{name}, defaults": overall(ours),
        }
    yield scores_table(f"Fig. 5b: other first maps, on the {data.name}", rows, MEASURES)


def _starting_from(saliency: Callable[[Pixels], Map], encoding: FassEncoding) -> FassEncoding:
    first = saliency(resize(encoding.photo.pixels, encoding.superpixels.labels.shape))
    return replace(encoding, first_map=first, saliency=encoding.superpixels.mean(first))


def _on_photos_of(scored: Scored, other: Scored) -> Scored:
    return {RESULT: {name: scored[RESULT][name] for name in other[RESULT]}}
