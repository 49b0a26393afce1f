"""A scene network that learns one linear layer on second moments of a frozen backbone's cells.

Land use is largely texture, which shows in how channels vary together, most of all in the middle blocks.
The square root of such a moment matrix (Li et al., 2017, MPN-COV) is the mean outer product of partly
whitened cells. So a class's score is exactly the mean of a heatmap, which is its evidence.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxless.core.params import SceneParams
from boxless.models.backbones import Backbone
from boxless.models.guide import blur

GROUP = 32  # channels whose products are taken; wider groups are dearer and no more accurate
LEAST_MOMENT = 1e-6
BLUR_CELLS = 3  # single cells' shares are too speckled to read
MOST_ENLARGEMENT = 3  # beyond this, small images cost more and show nothing new


def whitened_cells(level: Tensor) -> Tensor:
    """[N, D, h, w] -> [N, G, h * w, g]. Each group's `outer_means` is the root of its moments.

    The roots of all G groups together have length 1.
    """
    count, channels = level.shape[:2]
    cells = functional.layer_norm(level.float().flatten(2).mT, [channels])
    group = math.gcd(channels, GROUP)
    cells = cells.reshape(count, -1, channels // group, group).transpose(1, 2)
    moments, axes = torch.linalg.eigh(outer_means(cells))
    moments = moments.clamp(min=LEAST_MOMENT)
    scales = (moments * moments.sum((1, 2), keepdim=True)) ** -0.25
    whitened: Tensor = cells @ (axes * scales[:, :, None] @ axes.mT)
    return whitened


def outer_means(cells: Tensor) -> Tensor:
    return cells.mT @ cells / cells.shape[-2]


class MomentHead(nn.Module):
    """[N, F] descriptions in, [N, C] class scores out."""

    centre: Tensor
    spread: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(()))
        self.weight = nn.Parameter(torch.zeros(classes, features))
        self.bias = nn.Parameter(torch.zeros(classes))

    def standardise(self, descriptions: Tensor) -> None:
        self.centre.copy_(descriptions.mean(0))
        self.spread.copy_(descriptions.var(0, correction=0).sum().sqrt().clamp(min=1e-3))

    def forward(self, descriptions: Tensor) -> Tensor:
        with torch.autocast(descriptions.device.type, enabled=False):
            return functional.linear((descriptions - self.centre) / self.spread, self.weight, self.bias)


class MomentNet(nn.Module):
    """Used like `SceneNet`. `tile` is the training images' usual side."""

    border = 0
    cubic = True  # images are enlarged so as to keep their texture sharp

    def __init__(self, params: SceneParams, classes: int, tile: int, pretrained: bool = True) -> None:
        super().__init__()
        self.params = params.model
        self.backbone = Backbone(params.backbone, pretrained).requires_grad_(False).eval()
        self.shrink = min(1, MOST_ENLARGEMENT * tile / params.model.size)
        self.size = self.input_side(params.model.size)
        side = self.backbone.stride
        self.head = MomentHead(self.describe(torch.zeros(1, 3, side, side)).shape[1], classes)

    def input_side(self, size: int) -> int:
        return max(1, round(size * self.shrink / self.backbone.stride)) * self.backbone.stride

    def describe(self, pixels: Tensor) -> Tensor:
        """[N, 3, S, S] -> [N, F]"""
        levels = self.backbone.levels(pixels)
        with torch.autocast(pixels.device.type, enabled=False):
            return _description([whitened_cells(level) for level in levels])

    def heatmaps(self, pixels: Tensor) -> Tensor:
        """[N, C, h, w], whose means are the head's scores of `describe`."""
        levels = self.backbone.levels(pixels)
        with torch.autocast(pixels.device.type, enabled=False):
            cells = [whitened_cells(level) for level in levels]
            widths = [each.shape[1] * each.shape[3] ** 2 for each in cells]
            weights = (self.head.weight / self.head.spread).split(widths, dim=1)
            grid = (levels[-1].shape[2], levels[-1].shape[3])
            parts = [
                functional.adaptive_avg_pool2d(_cell_scores(own, weight).unflatten(2, level.shape[2:]), grid)
                for level, own, weight in zip(levels, cells, weights, strict=True)
            ]
            heat = blur(torch.stack(parts).sum(0).flatten(0, 1), BLUR_CELLS).view_as(parts[0])
            # What does not depend on the cell, such as the bias, is spread evenly.
            rest: Tensor = self.head(_description(cells)) - self.pool(heat)
            return heat + rest[..., None, None]

    def pool(self, heatmaps: Tensor) -> Tensor:
        return heatmaps.mean((-2, -1))


def _description(cells: list[Tensor]) -> Tensor:
    return torch.cat([outer_means(each).flatten(1) for each in cells], dim=1)


def _cell_scores(cells: Tensor, weight: Tensor) -> Tensor:
    """[N, C, h * w]: each class's quadratic form of each cell. One class at a time stays in the cache."""
    forms = weight.view(len(weight), cells.shape[1], cells.shape[3], cells.shape[3])
    return torch.stack([(cells @ form * cells).sum((1, 3)) for form in forms], dim=1)
