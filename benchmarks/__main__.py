"""Run the experiments, and write their tables to WORK/results.md and their plots beside it. Run it again to resume."""

import argparse
from pathlib import Path

from benchmarks import (
    calls,
    clicks,
    default_method,
    edges,
    fass_paper,
    labels,
    pages,
    robustness,
    saef_paper,
    searches,
    speed,
)
from benchmarks.bench import Bench
from benchmarks.data import find_sets
from cosal.core.files import write_atomically

EXPERIMENTS = {
    experiment.__name__.replace("_", "-"): experiment
    for experiment in (
        default_method.consensus,
        default_method.consensus_parts,
        edges.edges,
        robustness.robustness,
        labels.labels,
        labels.saved_models,
        searches.searches,
        searches.search_speed,
        clicks.clicks,
        saef_paper.saef_results,
        saef_paper.saef_ablations,
        saef_paper.learning_curves,
        saef_paper.stage_times,
        fass_paper.fass_results,
        fass_paper.fass_ablations,
        speed.methods,
        speed.large_photos,
        speed.formats,
        speed.groups,
        speed.huge_group,
        calls.calls,
        pages.pages,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", nargs="+", type=Path, help="data sets, or folders of them")
    parser.add_argument("-o", dest="work", metavar="WORK", type=Path, required=True)
    parser.add_argument(
        "--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS), metavar="NAME", help=", ".join(EXPERIMENTS)
    )
    arguments = parser.parse_args()
    bench = Bench(find_sets(arguments.data), arguments.work)
    for name in arguments.only:
        text = "\n\n".join(EXPERIMENTS[name](bench)) + "\n"
        print(f"\n{text}", flush=True)
        write_atomically(bench.work / "tables" / f"{name}.md", text.encode())
        parts = (bench.work / "tables" / f"{each}.md" for each in EXPERIMENTS)
        write_atomically(bench.work / "results.md", b"\n".join(part.read_bytes() for part in parts if part.exists()))


main()
