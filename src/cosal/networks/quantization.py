"""Round weight matrices to 8 bits, as ONNX Runtime's own dynamic quantiser does."""

from collections.abc import Iterator

import cv2
import numpy as np

from cosal.core.types import Array
from cosal.networks.definition import Weights

LARGEST = 64  # With all of int8's range, products saturate on x86 processors without VNNI.
BLOCK = 40 << 20  # Matrices share blocks so large that, once freed, they go back to the system.


def quantize(weights: Weights) -> Iterator[tuple[str, Array]]:
    """Replace each outputs x inputs matrix by int8 inputs x outputs, with a scale and a zero point for each output.

    The matrices given are overwritten.
    """
    spare = np.empty(0, np.int8)
    for name, array in weights:
        if array.ndim != 2:
            yield name, array
            continue
        scale = np.abs(array).max(axis=1) / np.float32(LARGEST)
        scale[scale < np.finfo(np.float32).tiny] = 1
        array /= scale[:, None]
        if len(spare) < array.size:
            spare = np.empty(max(BLOCK, array.size), np.int8)
        matrix, spare = spare[: array.size].reshape(array.shape[::-1]), spare[array.size :]
        # This runs at every start, and OpenCV rounds and transposes twice as fast as NumPy.
        yield f"{name}_quantized", cv2.transpose(cv2.add(array, 0, dtype=cv2.CV_8S), matrix)
        yield f"{name}_scale", scale
        yield f"{name}_zero_point", np.zeros(len(scale), np.int8)
