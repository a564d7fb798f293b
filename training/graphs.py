"""Rebuild the packaged, weight-free ONNX graphs from the PyTorch definitions.

Run it after a change to an architecture or an input size. New weights need no new graph.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnxscript import ir
from onnxscript.optimizer import optimize_ir

from cosal.core.types import Array
from cosal.networks.backbone import define_backbone
from cosal.networks.definition import Definition
from cosal.networks.graph import graph_path, import_runtime
from cosal.networks.heads import define_head
from cosal.networks.matting import MULTIPLE
from cosal.networks.quantization import quantize
from cosal.networks.sam import BOTTOM_RIGHT, TOP_LEFT, define_sam
from cosal.networks.sizes import (
    CANDIDATE_CUES,
    CELL_CUES,
    CONCEPT_CUES,
    CONCEPTS,
    FEATURE_LAYERS,
    FEATURE_WIDTH,
    GRID,
    HIDDEN,
    MASK_GRID,
    MERGED,
    OBJECTS,
    PATCH,
    PATCH_CUES,
    REGIONS,
    SAM_SIDE,
    SIDE,
)
from cosal.papers.saef.encoding import PATCH_GRID

OPSET = 20


class Graph(NamedTuple):
    definition: Definition
    example: Sequence[Array]
    dynamic_shapes: Any = None


def packaged_graphs() -> Iterator[Graph]:
    """Yield every graph that the package holds, with inputs of the shapes that it takes."""
    random = np.random.default_rng(0)

    def values(*shape: int) -> Array:
        return random.random((1, *shape), np.float32)

    def pixels(side: int) -> Array:
        return random.integers(256, size=(1, side, side, 3), dtype=np.uint8)

    for grid, merged in (GRID, MERGED), (GRID, 0), (PATCH_GRID, 0):
        yield Graph(define_backbone(grid, merged), [pixels(grid * PATCH)])
    yield Graph(define_head("object_head"), [values(len(FEATURE_LAYERS), GRID, GRID, FEATURE_WIDTH)])
    scorers = ("concept_head", CONCEPTS, CONCEPT_CUES), ("candidate_head", OBJECTS + REGIONS, CANDIDATE_CUES)
    for name, rivals, cues in scorers:
        example = values(rivals, cues.own), values(rivals, 5, cues.match), values(rivals, rivals, cues.pair)
        yield Graph(define_head(name), example, [None, {2: torch.export.Dim("photos")}, None])
    yield Graph(
        define_head("cosaliency_head"), [values(PATCH_CUES, GRID, GRID), values(CELL_CUES, MASK_GRID, MASK_GRID)]
    )
    yield Graph(
        define_head("mask_decoder"), [pixels(SIDE), values(GRID, GRID, HIDDEN), values(1, MASK_GRID, MASK_GRID)]
    )
    rows, columns = (MULTIPLE * torch.export.Dim(name, min=2) for name in ("rows", "columns"))
    for name in ("matting_head", "upsampling_head"):
        yield Graph(define_head(name), [pixels(96), values(1, 96, 96)], [{1: rows, 2: columns}, {2: rows, 3: columns}])
    encoder, decoder = define_sam()
    yield Graph(encoder, [pixels(SAM_SIDE)])
    embedding = values(32, 256, 256), values(64, 128, 128), values(256, 64, 64)
    prompt, count = (SAM_SIDE * values(2, 2), np.array([[TOP_LEFT, BOTTOM_RIGHT]])), {1: torch.export.Dim("points")}
    yield Graph(decoder, [*embedding, *prompt], [None, None, None, count, count])


def build(graph: Graph) -> onnx.ModelProto:
    """Export a graph whose weights are only named: the package supplies them when it loads the graph."""
    definition, inputs = graph.definition, tuple(map(torch.from_numpy, graph.example))
    program = torch.onnx.export(
        definition.module(),
        inputs,
        dynamic_shapes=graph.dynamic_shapes,
        opset_version=OPSET,
        optimize=False,
        verbose=False,
    )
    weights = dict(definition.weights())
    _optimize_around(program.model, set(weights))
    if definition.quantized:
        model, weights = _quantized(program.model), dict(quantize(weights.items()))
    else:
        model = program.model_proto
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(onnx.TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type))
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="weights")
    _strip(model)
    return model


def _optimize_around(model: ir.Model, weights: set[str]) -> None:
    """Simplify the graph with its weights hidden, so that no value of theirs is folded into a constant."""
    graph = model.graph
    hidden = [(graph.initializers.pop(name), name) for name in list(graph.initializers) if name in weights]
    tensors = [value.const_value for value, _ in hidden]
    for value, _ in hidden:
        value.const_value = None
        graph.inputs.append(value)
    optimize_ir(model)
    for (value, _), tensor in zip(hidden, tensors, strict=True):
        graph.inputs.remove(value)
        if value.uses():
            value.const_value = tensor
            graph.register_initializer(value)


def _quantized(model: ir.Model) -> onnx.ModelProto:
    import_runtime()
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # The quantiser misses a matrix behind a Transpose.
    for matrix in [value for value in model.graph.initializers.values() if value.name.endswith(".weight")]:
        if len(matrix.shape) == 2:
            matrix.const_value = ir.tensor(matrix.const_value.numpy().T.copy(), name=matrix.name)
            matrix.shape = matrix.const_value.shape
            for node in matrix.consumers():
                assert node.op_type == "Transpose"
                node.outputs[0].replace_all_uses_with(matrix)
                model.graph.remove(node, safe=True)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "graph.onnx"
        quantize_dynamic(
            ir.to_proto(model), path, ["MatMul"], per_channel=True, reduce_range=True, weight_type=QuantType.QInt8
        )
        return onnx.load(path)


def _strip(model: onnx.ModelProto) -> None:
    """Remove stack traces and paths, and the shapes that the runtime infers anyway."""
    graph = model.graph
    graph.ClearField("value_info")
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.graphs", description=__doc__)
    parser.add_argument("names", nargs="*", help="build only the graphs whose names start so")
    starts = tuple(parser.parse_args().names) or ""
    for graph in packaged_graphs():
        if graph.definition.name.startswith(starts):
            model, path = build(graph), graph_path(graph.definition)
            names = [tensor.name for tensor in model.graph.initializer if tensor.external_data]
            path.write_bytes(model.SerializeToString())
            path.with_suffix(".json").write_text(json.dumps(sorted(names), indent=0) + "\n")
            print(path)


if __name__ == "__main__":
    main()
