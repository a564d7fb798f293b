"""Backbones and decoders, with their weights, device and precision."""
