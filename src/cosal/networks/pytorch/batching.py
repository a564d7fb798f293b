"""Run a PyTorch module for many threads, joining the calls that wait into one batch."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np
import torch

from cosal.core.types import Array
from cosal.networks.placement import Device
from cosal.networks.pytorch.running import run_module

LARGEST_BATCH = 32

_GPU = threading.Lock()  # Threads take turns: PyTorch's MPS backend crashes if two use it at once.


class BatchedNetwork:
    """This network runs on a GPU, in half precision. A batch is whatever arrived while the last one ran.

    The module must treat the rows of a batch apart.
    """

    def __init__(self, module: torch.nn.Module, device: Device) -> None:
        with _GPU:
            self._module, self._device = module.to(device), device
        self._waiting: deque[tuple[Sequence[Array], Future[list[Array]]]] = deque()
        self.largest_batch = LARGEST_BATCH

    def __call__(self, *inputs: Array) -> list[Array]:
        answer: Future[list[Array]] = Future()
        self._waiting.append((inputs, answer))
        while not answer.done():
            with _GPU:
                if not answer.done():
                    self._answer_some()
        return answer.result()

    def _answer_some(self) -> None:
        calls = [self._waiting.popleft()]
        while (
            self._waiting and len(calls) < self.largest_batch and _shapes(self._waiting[0][0]) == _shapes(calls[0][0])
        ):
            calls.append(self._waiting.popleft())
        try:
            outputs = self._run(
                [np.concatenate(column) for column in zip(*(inputs for inputs, _ in calls), strict=True)]
            )
        except Exception as error:
            # MPS has no class of its own for it.
            if len(calls) > 1 and (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):
                self.largest_batch = len(calls) // 2
                self._waiting.extendleft(reversed(calls))
            else:
                for _, answer in calls:
                    answer.set_exception(error)
            return
        for row, (_, answer) in enumerate(calls):
            # Copied, so that one photo's encoding does not keep its whole batch alive.
            answer.set_result([output[row : row + 1].astype(np.float32) for output in outputs])

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        with torch.autocast(self._device, torch.float16):
            return run_module(self._module, self._device, *inputs)


def _shapes(inputs: Sequence[Array]) -> list[tuple[int, ...]]:
    return [array.shape for array in inputs]
