"""Trust a GPU only once it has given the CPU's answer, and go on without it if it fails."""

import logging
import threading
from collections.abc import Callable, Sequence

import numpy as np

from cosal.core.types import Array
from cosal.networks.definition import Network
from cosal.networks.placement import Device

TOLERANCE = 0.2  # Of an output's length. Half precision can merge other tokens, which moves it by up to a tenth.

_failed: set[Device] = set()
_failing = threading.Lock()


class CheckedNetwork:
    """This network runs on a GPU until any network there errs or disagrees with `exact`, and then on the CPU."""

    def __init__(
        self,
        name: str,
        device: Device,
        exact: Network,
        on_gpu: Callable[[], Network],
        on_cpu: Callable[[], Network],
        compared: int | None = None,
    ) -> None:
        """`exact` is called once, before `on_gpu`, which may move the same module to the device."""
        self._name, self._device, self._compared = name, device, compared
        self._exact, self._on_gpu, self._on_cpu = exact, on_gpu, on_cpu
        self._gpu: Network | None = None
        self._cpu: Network | None = None
        self._loading = threading.Lock()

    def __call__(self, *inputs: Array) -> list[Array]:
        with self._loading:
            if self._gpu is None and self._device not in _failed:
                self._check(inputs)
        if self._gpu and self._device not in _failed:
            try:
                return self._gpu(*inputs)
            except Exception as error:  # Drivers and backends raise all kinds.
                self._give_up(_described(error))
        with self._loading:
            self._cpu = self._cpu or self._on_cpu()
        return self._cpu(*inputs)

    def _check(self, inputs: Sequence[Array]) -> None:
        expected = self._exact(*inputs)[: self._compared]
        try:
            self._gpu = self._on_gpu()
            if not all(_agrees(*pair) for pair in zip(self._gpu(*inputs)[: self._compared], expected, strict=True)):
                self._give_up("its answer differs from the CPU's")
        except Exception as error:
            self._give_up(_described(error))

    def _give_up(self, reason: str) -> None:
        with _failing:
            if self._device not in _failed:
                _failed.add(self._device)
                message = "%s failed on %s (%s): using the CPU instead"
                logging.getLogger(__name__).warning(message, self._name, self._device, reason)


def _agrees(found: Array, expected: Array) -> bool:
    # The floor spares a lone logit near zero, of which any error is a large share.
    allowed = TOLERANCE * max(float(np.linalg.norm(expected)), 0.1)
    return found.shape == expected.shape and bool(np.linalg.norm(found - expected) <= allowed)


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]
