"""The unit of speed is the time per image of VGG-16's 13 convolutions at 256 x 256, in float32 on plain PyTorch."""

import statistics
import time


def measure_yardstick() -> float:
    """Return it in seconds."""
    import torch

    from cosal.papers.networks.vgg import vgg16_layers

    network, image, times = vgg16_layers()[:-1].eval(), torch.randn(1, 3, 256, 256), []
    with torch.inference_mode():
        for _ in range(18):
            start = time.perf_counter()
            network(image)
            times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


if __name__ == "__main__":
    print(measure_yardstick())
