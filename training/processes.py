"""Spread training over the cores. Forked processes share the scenes, and need nothing pickled but their answers."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence

from torch.utils.data import DataLoader

from cosal.core.workers import usable_cores

FORK = multiprocessing.get_context("fork")


def side_by_side(*stages: Callable[[], object]) -> None:
    """Run each stage in its own process, since one that has used CUDA can no longer fork others that train."""
    processes = [FORK.Process(target=stage) for stage in stages]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    if any(process.exitcode for process in processes):
        raise SystemExit("a stage failed: run the same command again to resume")


def in_parallel[Item, Outcome](function: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """Yield outcomes in order, a few ahead of their use. Tensors in them come through shared memory."""
    workers = min(usable_cores(), max(1, len(items)))
    return iter(
        DataLoader(items, batch_size=None, collate_fn=function, num_workers=workers, multiprocessing_context=FORK)
    )
