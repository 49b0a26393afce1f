"""The loss that fits the heatmap branch to tags."""

import torch
from torch import Tensor
from torch.nn import functional

from boxless.core.params.seeds import HeatmapParams
from boxless.models.heatmap import HeatmapBranch, tag_logits

FIRST_SHARE = 1 / 6


def tag_loss(
    branch: HeatmapBranch, maps: list[Tensor], tags: Tensor, params: HeatmapParams, progress: float
) -> Tensor:
    """Eq. 1 of the IPR paper over [h, w, D] maps of any sizes and their [N, C] tags."""
    k = params.first_top_k if progress < FIRST_SHARE else params.top_k
    logits = torch.stack([tag_logits(branch(features), k) for features in maps])
    return functional.binary_cross_entropy_with_logits(logits, tags.float())
