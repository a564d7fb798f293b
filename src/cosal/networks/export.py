"""Turn a PyTorch module into an ONNX graph for the CPU."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxscript.optimizer import optimize_ir

from cosal.core.types import Array
from cosal.networks.runtime import OnnxNetwork, TorchNetwork

# Sound 8-bit features have a cosine of about 0.98 or more to the module's, in every layer.
LEAST_AGREEMENT = 0.95


def export(module: torch.nn.Module, example: Sequence[Array], path: Path, quantize: bool) -> None:
    """Write the fastest graph that agrees with the module on `example`, whose shapes it keeps."""
    logging.disable(logging.WARNING)  # The exporter and the quantiser advise on matters that are settled here.
    try:
        with warnings.catch_warnings(action="ignore"):
            inputs = tuple(torch.from_numpy(array) for array in example)
            program = torch.onnx.export(module, inputs, dynamo=True, opset_version=20, verbose=False)
            assert program is not None
            if quantize:
                # Weights that two products share are left behind a Transpose, where the quantiser misses them.
                optimize_ir(program.model, should_fold=lambda node: node.op_type == "Transpose" or None)
                _quantize(program.model_proto, path)
                found, expected = (each(*example)[0] for each in (OnnxNetwork(path), TorchNetwork(module, "cpu")))
                if _least_cosine(found, expected) >= LEAST_AGREEMENT:
                    return
            onnx.save(program.model_proto, path)
    finally:
        logging.disable(logging.NOTSET)


def _quantize(graph: onnx.ModelProto, path: Path) -> None:
    del graph.graph.value_info[:]  # The quantiser transposes weights, and then trips on their stored shapes.
    quantize_dynamic(
        graph,
        path,
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range=True,  # With all 8 bits of the weights, products saturate on x86 processors without VNNI.
        weight_type=QuantType.QInt8,
    )


def _least_cosine(first: Array, second: Array) -> float:
    """The mean cosine of the worst layer, in batch x layers x rows x columns x channels."""
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return float(((first * second).sum(axis=-1) / lengths).mean(axis=(0, 2, 3)).min())
