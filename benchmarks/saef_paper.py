"""Repeat the SAEF paper's experiments: headline rows on the whole first set, and ablations on its subset."""

import cProfile
import pstats
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import get_args
from unittest import mock

import numpy as np
from matplotlib.figure import Figure

import cosal
from benchmarks.bench import Bench, Variant, overall
from benchmarks.data import DataSet
from benchmarks.published import ICOSEG
from benchmarks.tables import HEADINGS, scores_table, table
from cosal.core.maps import min_max, resize, to_8_bit
from cosal.core.method import Hints, Photo
from cosal.core.workers import Workers, threads_a_task
from cosal.formats.photos import read_photo
from cosal.metrics import score_image, summarize
from cosal.metrics.curves import plot_precision_recall
from cosal.papers.saef.encoding import SaefEncoding
from cosal.papers.saef.settings import ProposalName
from cosal.papers.stcnn import objectives, streams

PROPOSALS = get_args(ProposalName)
MAPS = ("ap", "paper_f", "s_measure")
NO_EDGES = {"crf": False, "grabcut": False}
PRINTED = {"features": "resnet50", "objectness": "contrast", "location_weight": 1, "contrast": 0}
PRINTED_STCNN = {"trunk": "vgg16", "attention_share": 0, "product_power": 1, "saef_share": 0, "crf_kernels": "dss"}
STAGES = {
    "Superpixels and segments": ("slic", "coarse_segments", "nest"),
    "DINOv2": ("backbone.py:__call__",),
    "Five classic proposals": ("rrwr", "gp", "mb_plus", "mst", "milp"),
    "Object proposals": ("propose_objects",),
    "Autoencoders": ("autoencoder.py:__init__",),
    "Eq. 2 and 3": ("error_ratios",),
    "Eq. 8": ("likelihood.py:fit", "correspondence"),
    "Eq. 11 and Eq. 1": ("smoothness_laplacian", "solve_weights"),
    "STCNN": ("refine",),
    "CRF": ("dense_crf",),
    "GrabCut": ("grabcut",),
}


def fusion(method: str = "saef", **settings: object) -> Variant:
    return Variant(method, settings, encoder=Variant("saef-stcnn"))


def saef_results(bench: Bench) -> Iterator[str]:
    data = bench.sets[0]
    variants = {
        "saef-stcnn": Variant("saef-stcnn", stages=True),
        **{name: fusion(name) for name in ("saef", "sacs", "mean")},
    }
    variants |= {"cbcs": Variant("cbcs"), "ddt": Variant("ddt"), "dff": Variant("dff", encoder=Variant("ddt"))}
    scored = dict(zip(variants, bench.score(data, list(variants.values())), strict=True))
    methods = {name: overall(each) for name, each in reversed(scored.items())}
    rows = {name: overall(scored["saef-stcnn"], stage=name) for name in PROPOSALS} | methods
    rows["saef-stcnn, before the CRF"] = overall(scored["saef-stcnn"], stage="stcnn")
    plot_precision_recall({"attention": rows["attention"], **methods}, bench.work / "saef-curves.png")

    def cells(name: str) -> Iterator[str]:
        ours = [getattr(rows[name], measure) for measure in HEADINGS] if name in rows else []
        quoted = ICOSEG.get(name, ()) if data.name.lower() == "icoseg" else ()
        for mine, theirs, _ in zip_longest(ours, quoted, HEADINGS):
            yield " ".join(
                form.format(value) for form, value in (("{:.3f}", mine), ("({})", theirs)) if value is not None
            )

    names = dict.fromkeys([*rows, *(ICOSEG if data.name.lower() == "icoseg" else ())])
    title = f"Tables I, VII and VIII, on {data.name}. Quoted figures are in brackets"
    yield table(title, ["", *HEADINGS.values()], ([name, *cells(name)] for name in names))


def saef_ablations(bench: Bench) -> Iterator[str]:
    data, stcnn = bench.sets[0].subset(), partial(fusion, "saef-stcnn")
    faults = {"as they are": None, "MST five times": _with_duplicates, "five made noisy": _with_noise}
    alone = stcnn(**NO_EDGES, reconstruction=False, lambda1=0, contrast=0, attention_share=0)
    printed = Variant("saef-stcnn", PRINTED | PRINTED_STCNN)
    experiments = {
        "Table II: the CRF": {
            "saef-stcnn without": stcnn(**NO_EDGES),
            "saef-stcnn with": stcnn(grabcut=False),
            "saef without": fusion(),
            "saef with": fusion(crf=True),
        },
        "Table III: bad proposals": {
            f"{method}, {title}": replace(fusion(method), tweak=title, alter=fault) if fault else fusion(method)
            for method in ("mean", "sacs", "saef")
            for title, fault in faults.items()
        },
        "Table IV: STCNN on one first map": {
            **{name: replace(alone, tweak=name, alter=partial(_with_only, name)) for name in PROPOSALS},
            "saef": stcnn(**NO_EDGES, attention_share=0),
        },
        "Fig. 5: the terms, one by one": {
            "U": fusion(lambda1=0, lambda2=0, lambda3=0),
            "U + V": fusion(lambda2=0, lambda3=0),
            "U + V + B": fusion(lambda3=0),
            "U + B + ridge": fusion(lambda1=0),
            "U + V + B + ridge": fusion(),
            "and f_g": stcnn(**NO_EDGES, self_paced_stream=False),
            "and f_l": stcnn(**NO_EDGES),
            "and the CRF": stcnn(grabcut=False),
        },
        "Our departures undone, as far as a CPU allows": {
            "saef": Variant("saef", PRINTED, encoder=printed),
            "saef-stcnn": Variant("saef-stcnn", PRINTED | PRINTED_STCNN | {"grabcut": False}, encoder=printed),
        },
    }
    masks = {"saef-stcnn": stcnn(), "sacs": fusion("sacs", grabcut=True), "cbcs": Variant("cbcs", {"grabcut": True})}
    # All at once, so that each photo is encoded once.
    bench.score(data, [*(variant for rows in experiments.values() for variant in rows.values()), *masks.values()])
    for title, variants in experiments.items():
        yield scores_table(f"{title}, on the {data.name}", bench.table(data, variants), MAPS)
    yield scores_table(
        f"Table VII: GrabCut for all, on the {data.name}", bench.table(data, masks), ("jaccard", "pixel_accuracy")
    )


def learning_curves(bench: Bench) -> Iterator[str]:
    data = bench.sets[0].subset()
    curves = np.array(bench.once(["learning", data.name], partial(_learn, data)))
    figure, headings = (
        Figure(figsize=(9, 3.4), layout="constrained"),
        [*(HEADINGS[measure] for measure in MAPS), "Eq. 14"],
    )
    for axes, columns in zip(figure.subplots(1, 2), (slice(3), slice(3, 4)), strict=True):
        axes.plot(
            np.arange(1, len(curves) + 1),
            curves[:, columns],
            label=headings[columns] if columns.stop == 3 else "Eq. 14",
        )
        axes.set(xlabel="Epoch")
        axes.legend()
    figure.savefig(bench.work / "learning-curves.png", dpi=120)
    rows = ([epoch, *curves[epoch - 1, :3].tolist(), f"{curves[epoch - 1, 3]:.4f}"] for epoch in (1, 5, 10, 20, 40, 60))
    yield table(f"Fig. 7: the self-paced stream, on the {data.name}", ["Epoch", *headings], rows)


def stage_times(bench: Bench) -> Iterator[str]:
    times = bench.once(["stage times", bench.sets[0].name], partial(_profile, bench.sets[0].subset()))
    yield table("Table V: milliseconds a photo for each stage, on one core", ["Stage", "Time"], times.items())


def _with_proposals(encoding: SaefEncoding, maps: list[np.ndarray]) -> SaefEncoding:
    return replace(encoding, proposals=np.dstack(maps), proposal_names=tuple(map(str, range(len(maps)))))


def _with_only(name: str, encoding: SaefEncoding) -> SaefEncoding:
    return _with_proposals(encoding, [encoding.proposals[..., PROPOSALS.index(name)]])


def _with_duplicates(encoding: SaefEncoding) -> SaefEncoding:
    maps = list(np.moveaxis(encoding.proposals, 2, 0))
    return _with_proposals(encoding, maps + [maps[PROPOSALS.index("mst")]] * 4)


def _with_noise(encoding: SaefEncoding) -> SaefEncoding:
    """Add Gaussian noise of variance 0.1 to all but the best."""
    *classic, best = np.moveaxis(encoding.proposals, 2, 0)
    noise = np.random.default_rng(0).normal(0, 0.1**0.5, np.shape(classic))
    return _with_proposals(encoding, [*np.clip(classic + noise, 0, 1).astype(np.float32), best])


def _photos(data: DataSet, side: int) -> Iterator[tuple[list[Photo], list[np.ndarray]]]:
    for group in data.groups:
        yield (
            [Photo(read_photo(record.source, side).pixels) for record in group.records],
            list(map(data.truth, group.records)),
        )


def _learn(data: DataSet) -> list[list[float]]:
    method = cosal.Detector("saef-stcnn", global_stream=False, epochs=61).method
    images, losses = defaultdict(list), defaultdict(list)
    for photos, truths in _photos(data, method.working_side):
        with mock.patch.object(streams, "refreshed_targets", wraps=streams.refreshed_targets) as after_epoch:
            method.fit(Workers().quietly(method.encode, photos), Hints(), Workers())
        for epoch, call in enumerate(after_epoch.call_args_list):
            losses[epoch].append(float(objectives.self_paced_objective(*call.args)))
            for saliency, truth in zip(call.args[0].numpy(), truths, strict=True):
                images[epoch].append(score_image(to_8_bit(resize(min_max(saliency), truth.shape)), truth, None))
    return [
        [*(getattr(summarize(images[epoch]), name) for name in MAPS), float(np.mean(losses[epoch]))] for epoch in images
    ]


def _profile(data: DataSet) -> dict[str, int]:
    method = cosal.Detector("saef-stcnn").method
    photos = [photo for group, _ in list(_photos(data, method.working_side))[:2] for photo in group]

    def mark(group: list[Photo]) -> None:
        encodings = list(map(method.encode, group))
        model = method.fit(encodings, Hints(), Workers(count=1))
        for encoding in encodings:
            method.predict(model, encoding)

    with threads_a_task(1):
        mark(photos[:2])  # Loading and compiling are not stages.
        with cProfile.Profile() as profile:
            mark(photos)
    spent = {
        f"{file}:{name}": row[3] for (file, _, name), row in pstats.Stats(profile).stats.items() if "cosal" in file
    }

    def time_in(*names: str) -> int:
        endings = tuple(name if ":" in name else f":{name}" for name in names)
        return round(1000 * sum(seconds for where, seconds in spent.items() if where.endswith(endings)) / len(photos))

    return {stage: time_in(*names) for stage, names in STAGES.items()} | {
        "All": round(1000 * pstats.Stats(profile).total_tt / len(photos))
    }
