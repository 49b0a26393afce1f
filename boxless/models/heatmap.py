"""The heatmap MIL branch: a tag is the mean of its class's hottest cells, as in the DWSL paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxless.models.context_pool import context_pool, summed_area
from boxless.models.pooling import top_bottom_cells

FIRST_LOGIT = -2.0
TILE_CELLS = 32  # the side of the area that is taken for one tile of a large image
COLD_QUANTILE, PEAK_CELLS = 0.3, 4


class HeatmapBranch(nn.Module):
    """[h, w, D] features in, [C, h, w] logits out."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int, class_count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.ones(channels))
        self.weight = nn.Parameter(torch.zeros(class_count, channels))
        self.bias = nn.Parameter(torch.full((class_count,), FIRST_LOGIT))

    def standardise(self, cells: Tensor) -> None:
        self.mean.copy_(cells.mean(0))
        self.deviation.copy_(cells.std(0, correction=0).clamp(min=1e-4))

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):  # in bf16, cells would tie for the top
            weight = self.weight / self.deviation  # cheaper than standardising every cell
            logits = functional.linear(features.float(), weight, self.bias - weight @ self.mean)
        return logits.permute(2, 0, 1)


def tag_logits(heat: Tensor, k: int, ranking: Tensor | None = None) -> Tensor:
    """[..., h, w] -> [...]: the mean heat of the K cells that rank highest, by default the hottest."""
    k = max(1, min(k, heat.shape[-2] * heat.shape[-1] // 4))  # or small images could not localise
    cells, _ = top_bottom_cells(heat if ranking is None else ranking, k, 0)
    return heat.flatten(-2).gather(-1, cells).mean(-1)


def nearby_tag_logits(heat: Tensor, k: int, side: int, boxes: Tensor) -> Tensor:
    """[R, C]: each box's `tag_logits` in a window of `side` cells about it, as if that were its tile.

    One ship in a corner of a large image then lends no credit to the boxes far from it.
    """
    height, width = (min(side, length) for length in heat.shape[1:])
    step = max(1, side // 8)
    lengths = boxes.new_tensor([heat.shape[2] - width, heat.shape[1] - height])
    corners = (boxes[:, :2] + boxes[:, 2:] - boxes.new_tensor([width, height])) / 2
    corners = torch.minimum(((corners / step).round() * step).clamp(min=0), lengths).long()
    places, rows = (corners[:, 1] * heat.shape[2] + corners[:, 0]).unique(return_inverse=True)
    windows = (divmod(place, heat.shape[2]) for place in places.tolist())
    return torch.stack([tag_logits(heat[:, y : y + height, x : x + width], k) for y, x in windows])[rows]


def relative_heat(heat: Tensor) -> Tensor:
    """Each [h, w] map moved and scaled so that its cold cells are at 0 and its peak at 1."""
    cells = heat.flatten(1)
    cold = cells.quantile(COLD_QUANTILE, dim=1)
    peak = cells.topk(min(PEAK_CELLS, cells.shape[1])).values.mean(1)
    return (heat - cold[:, None, None]) / (peak - cold).clamp(min=1e-6)[:, None, None]


def box_scores(heat: Tensor, boxes: Tensor) -> Tensor:
    """[R, C]: high where a box, in cells, is hot inside and cold on all four sides. Larger boxes win ties."""
    soft_mask = ((relative_heat(heat) - 0.5) / 0.1).sigmoid()
    pooled = context_pool(summed_area(soft_mask.permute(1, 2, 0)), boxes, bins=1, surround=0.1)
    sides = pooled[:, (0, 1, 1, 2), (1, 0, 2, 1)]
    contrast = pooled[:, 1, 1] - sides.amax(1) / 2 - sides.mean(1) / 2
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1, keepdim=True)
    return contrast.clamp(min=0) * areas**0.1
