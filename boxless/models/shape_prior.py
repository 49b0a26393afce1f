"""How usual a size and shape is for a class, learnt from its own seeds.

Whole objects resemble each other, while their parts and groups come in every shape. So the density
peaks at single objects even when many seeds are wrong.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from boxless.core.records import Floats, Ints

# Log size in cells, log elongation and log fill, as in `Masks.shapes`.
LOWEST, BANDWIDTH, BINS = np.array([-1.0, 0, -1.1]), np.array([0.24, 0.24, 0.16]), np.array([48, 32, 16])
BINS_PER_BANDWIDTH = 2
FLOOR = 0.03  # so that an odd object can still win by its heat


class ShapePrior:
    def __init__(self, shapes: Floats, weights: Floats) -> None:
        counts = np.zeros(BINS, np.float32)
        np.add.at(counts, _bins(shapes), weights)
        density = gaussian_filter(counts, BINS_PER_BANDWIDTH)
        self.density: Floats = density / max(density.max(), 1e-9) + FLOOR

    def __call__(self, shapes: Floats) -> Floats:
        return self.density[_bins(shapes)]


def _bins(shapes: Floats) -> tuple[Ints, ...]:
    return tuple(((shapes - LOWEST) / BANDWIDTH * BINS_PER_BANDWIDTH).astype(np.int64).clip(0, BINS - 1).T)
