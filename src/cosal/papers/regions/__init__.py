"""The papers' methods share these superpixels, pooling and graphs."""
