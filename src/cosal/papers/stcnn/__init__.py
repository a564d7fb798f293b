"""Self-trained CNNs refine the maps of SAEF, in section III-B of the same paper."""
