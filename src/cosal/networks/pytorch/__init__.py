"""These PyTorch definitions serve training, graph building and GPUs. The default install never imports them."""
