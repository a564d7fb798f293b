"""Superpixels, pooling and graphs."""
