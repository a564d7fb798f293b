"""Run independent tasks on all cores, and report how far they are."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from operator import length_hint

from loky import cpu_count
from threadpoolctl import threadpool_limits

Progress = Callable[[str, int, int], None]
"""A progress callback takes a stage's name, its finished steps and its total steps."""


def ignore_progress(stage: str, done: int, total: int) -> None:
    """Report nothing, which is the default `Progress`."""


@cache
def usable_cores() -> int:
    """Count the cores, heeding the process's affinity, a container's limit and LOKY_MAX_CPU_COUNT."""
    return cpu_count()


@dataclass(frozen=True)
class Workers:
    """Workers run whole tasks, on one thread a core.

    That beats splitting each small matrix product over the cores, and the numerical libraries are held to
    one thread meanwhile so that the two do not fight.
    """

    progress: Progress = ignore_progress
    count: int = field(default_factory=usable_cores)

    def map[Item, Outcome](
        self, stage: str, function: Callable[[Item], Outcome], items: Iterable[Item], total: int = 0
    ) -> Generator[Outcome]:
        """Yield outcomes in order. `total` is for items that cannot be counted ahead."""
        total = length_hint(items, total)
        self.progress(stage, 0, total)
        with ExitStack() as stack:
            outcomes: Iterator[Outcome] = map(function, items)
            if self.count > 1:
                outcomes = ahead(stack.enter_context(self.pool()), function, items, 2 * self.count)
            for done, outcome in enumerate(outcomes, 1):
                self.progress(stage, done, total)
                yield outcome

    def quietly[Item, Outcome](self, function: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
        """Run `map` without progress, for steps too short to report."""
        return list(Workers(count=self.count).map("", function, items))

    @contextmanager
    def pool(self) -> Iterator[Executor]:
        with threads_a_task(1), ThreadPoolExecutor(self.count) as pool:
            try:
                yield pool
            finally:
                pool.shutdown(cancel_futures=True)


def ahead[Item, Outcome](
    pool: Executor,
    function: Callable[[Item], Outcome],
    items: Iterable[Item],
    room: float,
    weight: Callable[[Item], float] = lambda item: 1,
) -> Iterator[Outcome]:
    """Yield outcomes in order. Tasks start early only while they weigh less than `room`, so memory stays bounded."""
    pending: deque[tuple[Future[Outcome], float]] = deque()
    for item in items:
        pending.append((pool.submit(function, item), weight(item)))
        while sum(load for _, load in pending) >= room:
            yield pending.popleft()[0].result()
    while pending:
        yield pending.popleft()[0].result()


@contextmanager
def threads_a_task(count: int) -> Iterator[None]:
    """Set how many threads the numerical libraries split each operation over."""
    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        restore.enter_context(threadpool_limits(count, user_api="blas"))
        yield


class Budget:
    """A budget limits how much of something all threads hold. Whoever needs more than all of it goes alone."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._held: dict[int, int] = {}
        self._changed = threading.Condition()

    @contextmanager
    def taking(self, amount: int) -> Iterator[None]:
        thread = threading.get_ident()
        if thread in self._held:
            yield
            return
        with self._changed:
            self._changed.wait_for(lambda: not self._held or sum(self._held.values()) + amount <= self._total)
            self._held[thread] = amount
        try:
            yield
        finally:
            with self._changed:
                del self._held[thread]
                self._changed.notify_all()


FULL_SIZE_PIXELS = Budget(75_000_000)
"""Work on a full-size photo takes up to 15 bytes a pixel. This keeps it near 1 GB on any number of cores."""
