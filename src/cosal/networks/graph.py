"""Fill a packaged, weight-free ONNX graph with its weights, and run it on the CPU."""

import json
import os
from functools import cache
from pathlib import Path
from types import ModuleType

from cosal.core.types import Array
from cosal.networks.definition import Definition
from cosal.networks.quantization import quantize
from cosal.networks.weights import GRAPHS

NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"


def graph_path(definition: Definition) -> Path:
    """Return where `python -m training.graphs` writes a graph. A JSON file beside it lists the weights it takes."""
    return GRAPHS / f"{definition.name}.onnx"


class GraphNetwork:
    def __init__(self, definition: Definition, threads: int = 1) -> None:
        self.name, runtime, path = definition.name, import_runtime(), graph_path(definition)
        wanted = set(json.loads(path.with_suffix(".json").read_bytes()))
        weights = quantize(definition.weights()) if definition.quantized else definition.weights()
        values = {name: runtime.OrtValue.ortvalue_from_numpy(array) for name, array in weights if name in wanted}
        options = runtime.SessionOptions()
        options.add_external_initializers(list(values), list(values.values()))
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Other work shares these cores.
        options.enable_mem_pattern = False  # It is no faster here, and costs SAM 650 MB.
        options.log_severity_level = 3
        self._session = runtime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
        self._names = [argument.name for argument in self._session.get_inputs()]

    def __call__(self, *inputs: Array) -> list[Array]:
        return list(self._session.run(None, dict(zip(self._names, inputs, strict=True))))


@cache
def import_runtime() -> ModuleType:
    """Import ONNX Runtime without its telemetry, which is on by default and is settled as it starts."""
    was_set = NO_TELEMETRY in os.environ
    os.environ.setdefault(NO_TELEMETRY, "1")
    try:
        import onnxruntime
    finally:
        if not was_set:
            os.environ.pop(NO_TELEMETRY, None)
    if not was_set:
        onnxruntime.disable_telemetry_events()  # Older Windows builds ignore the variable.
    return onnxruntime
