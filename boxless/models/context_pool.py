"""Exact area averages over a box and its surround, at a cost that does not depend on its size."""

import torch
from torch import Tensor
from torch.nn import functional

from boxless.kernels.bin_means import bin_means

LEAST_SURROUND = 0.8  # cells
FLOAT32_CELLS = 200 * 200  # sums over more lose a small box in their rounding


def summed_area(features: Tensor) -> Tensor:
    """[h, w, D] -> [h + 2, w + 2, D]: entry (y, x) sums all above and left; the last row and column pad."""
    precise = torch.float64 if features.shape[0] * features.shape[1] > FLOAT32_CELLS else torch.float32
    return functional.pad(features.to(precise).cumsum(0).cumsum(1), (0, 0, 1, 1, 1, 1))


def context_pool(table: Tensor, boxes: Tensor, bins: int, surround: float) -> Tensor:
    """[R, bins + 2, bins + 2, D] from a `summed_area` table and boxes in cells.

    The inner bins tile the box. The outer ring is `surround` of its size wide, and zero outside the map.
    """
    return bin_means(table, *(_bin_edges(boxes[:, axis::2], bins, surround) for axis in (0, 1)))


def _bin_edges(ends: Tensor, bins: int, surround: float) -> Tensor:
    start, stop = ends[:, :1], ends[:, 1:]
    ring = ((stop - start) * surround).clamp(min=LEAST_SURROUND)
    inner = torch.lerp(start, stop, torch.linspace(0, 1, bins + 1, device=ends.device))
    return torch.cat([start - ring, inner, stop + ring], dim=1)
