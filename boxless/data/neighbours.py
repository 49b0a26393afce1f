"""Which georeferenced tiles overlap or touch on the ground."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np

from boxless.core.records import Ints
from boxless.data.headers import Footprint

GAP = 0.02  # tiles this share of their side apart still touch
CELLS_ACROSS_LARGEST = 64


def touching_pairs(footprints: Sequence[Footprint | None]) -> Ints:
    """[2, P] indices. Only tiles in one coordinate system are compared, through a grid: linear time."""
    by_crs: dict[str, dict[int, tuple[float, ...]]] = defaultdict(dict)
    for index, footprint in enumerate(footprints):
        if footprint:
            by_crs[footprint.crs][index] = footprint.bounds
    pairs = [np.zeros((2, 0), np.int64)]
    for tiles in by_crs.values():
        indices, bounds = np.array(list(tiles)), np.array(list(tiles.values()), float)
        sides = (bounds[:, 2:] - bounds[:, :2]).max(axis=1)
        bounds += GAP / 2 * sides[:, None] * (-1, -1, 1, 1)
        cell = 4 * max(np.median(sides), sides.max() / CELLS_ACROSS_LARGEST) or 1
        cells = defaultdict(list)
        for row, (west, south, east, north) in enumerate(np.floor(bounds / cell).astype(int).tolist()):
            for key in product(range(west, east + 1), range(south, north + 1)):
                cells[key].append(row)
        for rows in cells.values():
            near = bounds[rows]
            before = (near[:, None, :2] <= near[None, :, 2:]).all(axis=2)
            pairs.append(indices[rows][np.array(np.nonzero(np.triu(before & before.T, 1)))])
    return np.concatenate(pairs, axis=1)
