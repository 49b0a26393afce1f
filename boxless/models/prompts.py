"""The points at which the segmenter is asked for masks, and the windows that it sees them in."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from boxless.core.records import Floats, Ints
from boxless.models.guide import blur
from boxless.models.heatmap import TILE_CELLS, relative_heat

LEAST_HEAT = 0.45
WHOLE_CELLS = 42  # a side up to this long is seen whole
RIM = TILE_CELLS // 5  # a point this near a window's edge waits for another window


def hot_points(heat: Tensor, per_tile: int) -> Floats:
    """[P, 2] centres x, y of the hottest cells of [C, h, w] maps, no two of one class side by side."""
    relative = relative_heat(heat)
    points = []
    for smooth in ((relative + blur(relative, 3)) / 2).numpy():
        left = round(per_tile * max(1, smooth.size / TILE_CELLS**2))
        free = smooth >= min(LEAST_HEAT, smooth.max())
        for place in np.argsort(-smooth, axis=None, kind="stable")[: free.sum()]:
            y, x = divmod(int(place), smooth.shape[1])
            if left and free[y, x]:
                free[max(0, y - 1) : y + 2, max(0, x - 1) : x + 2] = False
                points.append((x + 0.5, y + 0.5))
                left -= 1
    return np.array(list(dict.fromkeys(points)), np.float32).reshape(-1, 2)


def windows_about(points: Floats, size: tuple[int, int]) -> Iterator[tuple[Ints, Floats]]:
    """Windows, as boxes in cells on a map of `size`, each with the points that lie well inside it."""
    full = np.array(size)
    side = np.where(full <= WHOLE_CELLS, full, TILE_CELLS)
    while len(points):
        start = (points[0] - side / 2).round().astype(np.int64).clip(0, full - side)
        stop = start + side
        inside = (((points >= start + RIM) | (start == 0)) & ((points <= stop - RIM) | (stop == full))).all(1)
        yield np.concatenate([start, stop]), points[inside]
        points = points[~inside]
