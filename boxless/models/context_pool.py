"""Exact area averages over a box and its surround, at a cost that does not depend on its size."""

import torch
from torch import Tensor
from torch.nn import functional

LEAST_SURROUND = 0.8  # cells
LEAST_AREA = 0.05  # a thinner bin, as at the map's edge, fades to zero
FLOAT32_CELLS = 200 * 200  # sums over more lose a small box in their rounding


def summed_area(features: Tensor) -> Tensor:
    """[h, w, D] -> [h + 2, w + 2, D]: entry (y, x) sums all above and left; the last row and column pad."""
    precise = torch.float64 if features.shape[0] * features.shape[1] > FLOAT32_CELLS else torch.float32
    return functional.pad(features.to(precise).cumsum(0).cumsum(1), (0, 0, 1, 1, 1, 1))


def context_pool(table: Tensor, boxes: Tensor, bins: int, surround: float) -> Tensor:
    """[R, bins + 2, bins + 2, D] from a `summed_area` table and boxes in cells.

    The inner bins tile the box. The outer ring is `surround` of its size wide, and zero outside the map.
    """
    rows, columns, channels = table.shape
    xs = _bin_edges(boxes[:, 0::2], bins, surround).clamp(0, columns - 2)
    ys = _bin_edges(boxes[:, 1::2], bins, surround).clamp(0, rows - 2)
    (left, x_weights), (top, y_weights) = _neighbours(xs), _neighbours(ys)
    # Bilinear interpolation of the table is the exact integral of a map that is constant in each cell.
    entries = top[:, :, None, :, None] * columns + left[:, None, :, None, :]
    weights = y_weights[:, :, None, :, None].to(table.dtype) * x_weights[:, None, :, None, :]
    corners = functional.embedding_bag(
        entries.reshape(-1, 4), table.flatten(0, 1), per_sample_weights=weights.reshape(-1, 4), mode="sum"
    ).view(len(boxes), bins + 3, bins + 3, channels)
    areas = ys.diff()[:, :, None] * xs.diff()[:, None, :]
    return corners.diff(dim=1).diff(dim=2).float() / areas.clamp(min=LEAST_AREA)[..., None]


def _bin_edges(ends: Tensor, bins: int, surround: float) -> Tensor:
    start, stop = ends[:, :1], ends[:, 1:]
    ring = ((stop - start) * surround).clamp(min=LEAST_SURROUND)
    inner = torch.lerp(start, stop, torch.linspace(0, 1, bins + 1, device=ends.device))
    return torch.cat([start - ring, inner, stop + ring], dim=1)


def _neighbours(places: Tensor) -> tuple[Tensor, Tensor]:
    before = places.floor()
    share = places - before
    return torch.stack([before, before + 1], dim=-1).long(), torch.stack([1 - share, share], dim=-1)
