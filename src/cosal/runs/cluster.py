"""Spread a run over a Ray cluster. Ray schedules and retries; the workers read photos, and only the caller writes."""

import json
import logging
import os
import socket
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cosal.core.errors import CosalError, UsageError
from cosal.core.records import Group, ImageRecord
from cosal.core.workers import Workers
from cosal.formats.names import absolute
from cosal.runs.methods import LoadedMethod
from cosal.runs.pipeline import Deliver, Failure, Fitted, Pipeline, Task
from cosal.runs.sample import sample_of

BATCH = 64  # Photos a task: about three seconds, which dwarfs the cost of scheduling it.
RETRIES = 5
CONNECTION_SECONDS = 10
GPU_TASK_CORES = 4  # They decode and compare for one worker, which shares its GPU with others.


@dataclass(frozen=True)
class _Recipe:
    """A worker builds its detector from this."""

    method: str
    settings: str
    device: str
    weights: Path | None
    cores: int


class Cluster:
    """It runs tasks as a `Pipeline` does."""

    def __init__(self, address: str, detector: LoadedMethod) -> None:
        self._ray = _connect(address)
        resources, weights = self._ray.cluster_resources(), detector.weights
        cpus, gpus = resources.get("CPU", 0), resources.get("GPU", 0) * (detector.device != "cpu")
        if detector.device in ("cuda", "mps") and not gpus:
            raise UsageError(f"the Ray cluster at {address} has no GPU")
        cores = max(1, min(GPU_TASK_CORES, int(cpus))) if gpus else 1
        settings = detector.settings.model_dump_json()
        self._recipe = _Recipe(detector.name, settings, "cuda" if gpus else "cpu", weights and absolute(weights), cores)
        self._sample_size = detector.settings.sample_size
        remote = self._ray.remote(num_cpus=cores, num_gpus=0.25 if gpus else 0, max_retries=RETRIES, max_calls=0)
        self._fit, self._mark = remote(_fit), remote(_mark)

    def run(self, tasks: Sequence[Task], deliver: Deliver[Any]) -> Generator[Any]:
        """Yield outcomes in order. Only a few batches a worker are under way, so that results never pile up."""
        pending: deque[tuple[Any, list[ImageRecord]]] = deque()
        try:
            for batch in self._submit(tasks, self._ray.put(deliver)):
                pending.append(batch)
                while len(pending) > 4 * max(1, self._ray.cluster_resources().get("CPU", 1) / self._recipe.cores):
                    yield from self._collect(*pending.popleft())
            while pending:
                yield from self._collect(*pending.popleft())
        finally:
            for reference, _ in pending:
                self._ray.cancel(reference)

    def _submit(self, tasks: Sequence[Task], deliver: Any) -> Iterator[tuple[Any, list[ImageRecord]]]:
        """Small groups travel together. A large one is fitted once, and its photos are then shared out."""
        small: list[Task] = []

        def send(batch: list[Task], fitted: Any = None) -> Iterator[tuple[Any, list[ImageRecord]]]:
            if wanted := [record for task in batch for record in task.wanted]:
                yield self._mark.remote(self._recipe, batch, fitted, deliver), wanted

        given = lru_cache(1)(self._ray.put)
        for task in tasks:
            sample = replace(task.group, records=() if task.fitted else tuple(sample_of(task.group, self._sample_size)))
            most = BATCH if task.group.is_search else 2 * (self._sample_size or len(task.wanted))
            if task.fitted or len(task.wanted) > most:
                yield from send(small)
                small = []
                fitting = replace(task, group=sample, wanted=())
                fitted = given(task.fitted) if task.fitted else self._fit.remote(self._recipe, fitting)
                for start in range(0, len(task.wanted), BATCH):
                    yield from send([Task(Group(sample.name, ()), task.wanted[start : start + BATCH])], fitted)
            else:
                small.append(replace(task, group=sample))
                if sum(len(each.group.records) for each in small) >= BATCH:
                    yield from send(small)
                    small = []
        yield from send(small)

    def _collect(self, reference: Any, wanted: list[ImageRecord]) -> list[Any]:
        errors = self._ray.exceptions
        try:
            return self._ray.get(reference)
        except (errors.RayTaskError, errors.WorkerCrashedError, errors.OutOfMemoryError) as error:
            cause = getattr(error, "cause", error)
            if isinstance(cause, CosalError):  # Such as missing weights, which would fail every other batch too.
                raise cause from None
            return [Failure(record, cause) for record in wanted]
        except errors.RayError as error:
            raise OSError(f"the Ray cluster failed: {error}") from error


def _connect(address: str) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    if not ray.is_initialized():
        try:
            parts = urlsplit(address if "//" in address else f"//{address}")
            if parts.port is not None:  # Where nothing listens, Ray would keep trying for many minutes.
                socket.create_connection((parts.hostname, parts.port), CONNECTION_SECONDS).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise UsageError(f"cannot reach a Ray cluster at {address}: {str(error).splitlines()[0]}") from error
    return ray


@lru_cache(1)
def _pipeline(recipe: _Recipe) -> Pipeline:
    """Ray keeps its workers alive between tasks, so each loads the networks once."""
    detector = LoadedMethod(recipe.method, device=recipe.device, weights=recipe.weights, **json.loads(recipe.settings))
    return detector.pipeline(workers=Workers(count=recipe.cores))


def _fit(recipe: _Recipe, task: Task) -> Fitted:
    fitted, failures = _pipeline(recipe).fit(task)
    _refuse_unseen(failures)
    return fitted


def _mark(recipe: _Recipe, tasks: list[Task], fitted: Fitted | None, deliver: Deliver[Any]) -> list[Any]:
    outcomes = list(_pipeline(recipe).run([replace(task, fitted=fitted) for task in tasks], deliver))
    _refuse_unseen([outcome for outcome in outcomes if isinstance(outcome, Failure)])
    return outcomes


def _refuse_unseen(failures: Sequence[Failure]) -> None:
    unseen = [each.record.path for each in failures if each.record.path and not each.record.path.parent.exists()]
    if unseen:
        raise UsageError(f"a Ray worker cannot see {unseen[0].parent}: every machine needs the photos at that path")
