"""K-max M-min pooling: a class's score from its most and least telling cells (DWSL paper, section II-B)."""

from torch import Tensor


def top_bottom_cells(heatmap: Tensor, k: int, m: int) -> tuple[Tensor, Tensor]:
    """Flat indices of each [H, W] map's K highest and M lowest cells, the most extreme first.

    A map with fewer cells than K (or M) gives all that it has.
    """
    cells = heatmap.detach().flatten(-2)
    count = cells.shape[-1]
    return cells.topk(min(k, count)).indices, cells.topk(min(m, count), largest=False).indices


def top_bottom_pool(heatmap: Tensor, k: int, m: int) -> Tensor:
    """[..., C, H, W] -> [..., C]: the sum of the K highest cells plus the sum of the M lowest."""
    cells = heatmap.flatten(-2)
    top, bottom = top_bottom_cells(heatmap, k, m)
    return cells.gather(-1, top).sum(-1) + cells.gather(-1, bottom).sum(-1)
