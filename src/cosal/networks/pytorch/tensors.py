"""All networks share these conversions."""

from torch import Tensor
from torch.nn import functional

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_DEVIATION = (58.395, 57.12, 57.375)


def standardize(pixels: Tensor) -> Tensor:
    """Map uint8 batch x height x width x 3 to float32 batch x 3 x height x width, as ImageNet models expect."""
    values = pixels.permute(0, 3, 1, 2).float()  # ONNX Runtime is slow to broadcast along a last axis of 3.
    mean, deviation = (values.new_tensor(each)[:, None, None] for each in (IMAGENET_MEAN, IMAGENET_DEVIATION))
    return (values - mean) / deviation


def enlarged(values: Tensor, factor: int) -> Tensor:
    return functional.interpolate(values, scale_factor=factor, mode="bilinear")
