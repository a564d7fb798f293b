"""Networks live here with their graphs, weights and devices. Only `pytorch` imports PyTorch."""
