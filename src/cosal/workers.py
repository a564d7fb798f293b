"""Run independent tasks on all cores, and report how far they are."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, its finished steps and its total steps."""


def ignore_progress(stage: str, done: int, total: int) -> None:
    """The default `Progress`."""


@dataclass(frozen=True)
class Workers:
    """One thread a core, each running whole tasks.

    That beats splitting each small matrix product over the cores, and the numerical libraries are held to
    one thread meanwhile so that the two do not fight.
    """

    progress: Progress = ignore_progress
    count: int = field(default_factory=cpu_count)

    def map(
        self, stage: str, function: Callable[[Item], Outcome], items: Sequence[Item]
    ) -> Generator[Outcome, None, None]:
        """Yield outcomes in order, running only a few tasks ahead so that memory stays bounded."""
        pending: deque[Future[Outcome]] = deque()
        self.progress(stage, 0, len(items))
        with threads_a_task(1), ThreadPoolExecutor(self.count) as pool:
            try:
                for done in range(len(items)):
                    for item in items[done + len(pending) : done + 2 * self.count]:
                        pending.append(pool.submit(function, item))
                    outcome = pending.popleft().result()
                    self.progress(stage, done + 1, len(items))
                    yield outcome
            finally:
                pool.shutdown(cancel_futures=True)


@contextmanager
def threads_a_task(count: int) -> Iterator[None]:
    """Set how many threads the numerical libraries split each operation over."""
    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        restore.enter_context(threadpool_limits(count, user_api="blas"))
        yield
