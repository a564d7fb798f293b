"""`load_network` is the one way to run a network."""

from functools import partial

from cosal.networks.definition import Definition, Network
from cosal.networks.fallback import CheckedNetwork
from cosal.networks.graph import GraphNetwork, graph_path
from cosal.networks.placement import Device


def load_network(definition: Definition, device: Device, threads: int = 1) -> Network:
    """Load a network on a device. A CPU runs its packaged graph, or without one its PyTorch module.

    A graph splits each call over `threads`. One suits photos that run side by side, one a core.
    """
    if device == "cpu" and graph_path(definition).exists():
        return GraphNetwork(definition, threads)
    from cosal.networks.pytorch.batching import BatchedNetwork
    from cosal.networks.pytorch.running import run_module

    module = definition.module()
    exact = partial(run_module, module, "cpu")
    if device == "cpu":
        return exact
    on_gpu, on_cpu = partial(BatchedNetwork, module, device), partial(load_network, definition, "cpu", threads)
    return CheckedNetwork(definition.name, device, exact, on_gpu, on_cpu, definition.stable_outputs)
