"""Stacked autoencoder-enabled fusion: section III-A of Tsai et al., "Deep Co-saliency Detection via Stacked
Autoencoder-enabled Fusion and Self-trained CNNs"."""
