"""The least score for maps and pictures, set from tags alone."""

import numpy as np

from boxless.core.records import Floats

FALSE_PER_MEGAPIXEL = 0.1
LOWEST, HIGHEST = 0.5, 0.9


def map_threshold(false_scores: Floats, megapixels: float) -> float:
    """The lowest round score that keeps surely false boxes rare: those of a class that an image lacks."""
    allowed = int(FALSE_PER_MEGAPIXEL * megapixels)
    first_too_many = np.sort(false_scores)[::-1][allowed : allowed + 1].max(initial=0)
    return float(np.clip(np.floor(float(first_too_many) * 100 + 1) / 100, LOWEST, HIGHEST))
