"""The heatmap MIL branch: a tag is the mean of its class's hottest cells, as in the DWSL paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxless.models.context_pool import context_pool, summed_area
from boxless.models.pooling import top_bottom_pool

FIRST_LOGIT = -2.0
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


def tag_logits(heat: Tensor, k: int) -> Tensor:
    """[..., h, w] -> [...]. K is cut to a quarter of the cells, or small images could not localise."""
    k = max(1, min(k, heat.shape[-2] * heat.shape[-1] // 4))
    return top_bottom_pool(heat, k, 0) / k


def relative_heat(heat: Tensor) -> Tensor:
    """Each [h, w] map moved and scaled so that its cold cells are at 0 and its peak at 1."""
    cells = heat.flatten(1)
    cold = cells.quantile(COLD_QUANTILE, dim=1)
    peak = cells.topk(min(PEAK_CELLS, cells.shape[1])).values.mean(1)
    return (heat - cold[:, None, None]) / (peak - cold).clamp(min=1e-6)[:, None, None]


def soft_mask(heat: Tensor, threshold: float) -> Tensor:
    return ((relative_heat(heat) - threshold) / 0.1).sigmoid()


def box_scores(heat: Tensor, boxes: Tensor) -> Tensor:
    """[R, C]: high where a box, in cells, is hot inside and cold on all four sides. Larger boxes win ties."""
    pooled = context_pool(summed_area(soft_mask(heat, 0.5).permute(1, 2, 0)), boxes, bins=1, surround=0.1)
    sides = pooled[:, (0, 1, 1, 2), (1, 0, 2, 1)]
    contrast = pooled[:, 1, 1] - sides.amax(1) / 2 - sides.mean(1) / 2
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1, keepdim=True)
    return contrast.clamp(min=0) * areas**0.1
