"""SAEF fuses saliency proposals with the help of stacked autoencoders.

It is section III-A of Tsai et al., "Deep Co-saliency Detection via Stacked Autoencoder-enabled Fusion and
Self-trained CNNs".
"""
