"""Run a PyTorch module for many threads, joining the calls that wait into one batch."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np
import torch

from cosal.core.types import Array
from cosal.networks.placement import Device, turn_on

LARGEST_BATCH = 32


class BatchedNetwork:
    """For a GPU. No call waits for company: a batch is whatever arrived while the last one ran.

    Every call has the same shapes, and the module must treat the rows of a batch apart.
    """

    def __init__(self, module: torch.nn.Module, device: Device) -> None:
        with turn_on(device):
            self._module, self._device = module.to(device).eval(), device
        self._waiting: deque[tuple[Sequence[Array], Future[list[Array]]]] = deque()
        self._running = threading.Lock()
        self.largest_batch = LARGEST_BATCH

    def __call__(self, *inputs: Array) -> list[Array]:
        answer: Future[list[Array]] = Future()
        self._waiting.append((inputs, answer))
        while not answer.done():
            with self._running, turn_on(self._device):
                if not answer.done():
                    self._answer_some()
        return answer.result()

    def _answer_some(self) -> None:
        calls = [self._waiting.popleft() for _ in range(min(self.largest_batch, len(self._waiting)))]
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
        with torch.inference_mode(), torch.autocast(self._device, torch.float16):
            outputs = self._module(*(torch.from_numpy(array).to(self._device) for array in inputs))
            return [output.cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]
