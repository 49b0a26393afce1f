"""How large boxes are."""

import numpy as np

from boxless.core.records import Floats

EDGES = range(50, 401, 50)


def size_histogram(boxes: Floats) -> dict[str, float]:
    """The percentage of boxes in each band of the square root of the area, under names that sort."""
    sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
    counts = np.bincount(np.digitize(sides, EDGES), minlength=len(EDGES) + 1)
    names = [*(f"{edge - EDGES.step:03d}-{edge:03d} px" for edge in EDGES), f"{EDGES[-1]}+ px"]
    return dict(zip(names, (100 * counts / max(1, len(boxes))).tolist(), strict=True))
