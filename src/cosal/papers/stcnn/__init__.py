"""Self-trained CNNs, which refine the maps of SAEF: section III-B of the same paper."""
