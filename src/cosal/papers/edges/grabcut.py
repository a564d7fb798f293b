"""Turn a map into a mask by GrabCut (Rother et al. 2004)."""

import cv2
import numpy as np

from cosal.core.maps import otsu_level
from cosal.core.types import Map, Mask, Pixels

SURE_OBJECT, SURE_BACKGROUND = 0.9, 0.05
FEWEST_PIXELS = 10  # OpenCV fits five Gaussians to each side.


def grabcut(pixels: Pixels, saliency: Map, iterations: int = 5) -> Mask:
    likely = saliency >= otsu_level(saliency)
    if min(np.count_nonzero(likely), np.count_nonzero(~likely)) < FEWEST_PIXELS:
        return likely
    labels = np.where(likely, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    labels[likely & (saliency > SURE_OBJECT)] = cv2.GC_FGD
    labels[~likely & (saliency < SURE_BACKGROUND)] = cv2.GC_BGD
    cv2.setRNGSeed(0)  # Each thread has its own generator.
    models = np.zeros((2, 1, 65))
    cv2.grabCut(np.array(pixels), labels, (0, 0, 1, 1), models[0], models[1], iterations, cv2.GC_INIT_WITH_MASK)
    mask = (labels == cv2.GC_FGD) | (labels == cv2.GC_PR_FGD)
    return mask if mask.any() else likely
