"""Where objects are likely to be before any tag is learnt.

Tags alone cannot tell a bridge from its river, since both come in the same images. But objects
stand out from their surround and settings do not, so the heatmap learns from such cells first.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxless.models.projection import Projection

COMPONENTS = 64
CENTRE_CELLS, SURROUND_CELLS = 3, 11
ANCHOR_WEIGHT = 2.0


class Guide(nn.Module):
    """[h, w, D] features in, [C, h, w] out, each map with mean 0 and deviation 1."""

    prototypes: Tensor  # [C, COMPONENTS], the look of a class's anchors; zero for a class with none

    def __init__(self, channels: int, class_count: int) -> None:
        super().__init__()
        self.projection = Projection(channels, COMPONENTS)
        self.register_buffer("prototypes", torch.zeros(class_count, self.projection.channels))

    def add_anchor(self, features: Tensor, box: Tensor, label: int) -> None:
        """`box` is in cells, and may be a point. Its middle half is taken to be the object."""
        quarter = (box[2:] - box[:2]) / 4
        last = box.new_tensor(features.shape[1::-1]) - 1
        (x1, y1), (x2, y2) = (
            torch.minimum(end, last).long() for end in (box[:2] + quarter, box[2:] - quarter)
        )
        look = self.projection(features[y1 : y2 + 1, x1 : x2 + 1]).mean((0, 1))
        self.prototypes[label] += functional.normalize(look, dim=0)

    @torch.autocast("cpu", enabled=False)
    def forward(self, features: Tensor) -> Tensor:
        cells = self.projection(features).permute(2, 0, 1)
        contrast = (blur(cells, CENTRE_CELLS) - blur(cells, SURROUND_CELLS)).norm(dim=0, keepdim=True)
        likeness = torch.tensordot(self.prototypes, functional.normalize(cells, dim=0), dims=1)
        return _standard(_standard(contrast) + ANCHOR_WEIGHT * _standard(likeness))


def guided(heat: Tensor, guide: Tensor, strength: float) -> Tensor:
    """[C, h, w] heat with its guide added, in units of each map's own spread."""
    return heat + strength * heat.std(dim=(1, 2), correction=0, keepdim=True) * guide


def blur(maps: Tensor, side: int) -> Tensor:
    """The mean over a square of odd `side` about each cell of [C, h, w] maps."""
    for size, padding in (((side, 1), (side // 2, 0)), ((1, side), (0, side // 2))):
        maps = functional.avg_pool2d(maps[None], size, 1, padding, count_include_pad=False)[0]
    return maps


def _standard(maps: Tensor) -> Tensor:
    return functional.layer_norm(maps, maps.shape[1:], eps=1e-8)
