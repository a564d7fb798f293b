"""Maps and truths for which PySODMetrics' scores are recorded in test_metrics.py."""

import numpy as np


def cases():
    y, x = np.mgrid[:60, :80]
    disc = np.hypot(y - 25, x - 30) < 15
    ripple = (y * 37 + x * x * 11) % 64
    blob = (190 * np.exp(-((y - 28) ** 2 + (x - 36) ** 2) / 400) + ripple).astype(np.uint8)
    return {
        "blob": (blob, disc),
        "faint": (blob // 5 + 40, disc),
        "inverted": (255 - blob, disc),
        "binary": ((np.hypot(y - 27, x - 33) < 14) * np.uint8(255), disc),
        "two objects": (blob, disc | ((y > 50) & (x > 60))),
        "black map": (0 * blob, disc),
        "grey map": (0 * blob + 90, disc),
        "empty truth": (blob, disc & False),
        "full truth": (blob, disc | True),
    }
