"""Where objects are likely to be before any tag is learnt.

Tags alone cannot tell a bridge from its river, since both come in the same images. But objects
stand out from their surround and settings do not, so the heatmap learns from such cells first.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxless.kernels.geometry import Size
from boxless.models.projection import Projection

COMPONENTS = 64
CENTRE_CELLS, SURROUND_CELLS = 3, 11
LIKENESS_WEIGHT = 2.0


class Guide(nn.Module):
    """[h, w, D] features in, [1, h, w] out, with mean 0 and deviation 1."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.projection = Projection(channels, COMPONENTS)

    @torch.autocast("cpu", enabled=False)
    def forward(self, features: Tensor) -> Tensor:
        cells = self.projection(features).permute(2, 0, 1)
        return standard((blur(cells, CENTRE_CELLS) - blur(cells, SURROUND_CELLS)).norm(dim=0, keepdim=True))

    def look(self, cells: Tensor) -> Tensor:
        """[h, w, D] -> [COMPONENTS]: the direction of their mean."""
        return functional.normalize(self.projection(cells).mean((0, 1)), dim=0)

    @torch.autocast("cpu", enabled=False)
    def likeness(self, features: Tensor, looks: Tensor) -> Tensor:
        """[C, h, w]: how much each cell resembles each of [C, COMPONENTS] looks. Zero for a zero look."""
        cells = functional.normalize(self.projection(features), dim=2)
        return standard((cells @ looks.T).permute(2, 0, 1))


def toward(guide: Tensor, likeness: Tensor) -> Tensor:
    return standard(guide + LIKENESS_WEIGHT * likeness)


def middle(box: Tensor, size: Size) -> tuple[slice, slice]:
    """The rows and columns of the middle half of a box or point, in cells on a map of `size`."""
    quarter, last = (box[2:] - box[:2]) / 4, box.new_tensor(size) - 1
    (x1, y1), (x2, y2) = (end.minimum(last).long().tolist() for end in (box[:2] + quarter, box[2:] - quarter))
    return slice(y1, y2 + 1), slice(x1, x2 + 1)


def guided(heat: Tensor, guide: Tensor, strength: float) -> Tensor:
    """[C, h, w] heat with its guide added, in units of each map's own spread."""
    return heat + strength * heat.std(dim=(1, 2), correction=0, keepdim=True) * guide


def blur(maps: Tensor, side: int) -> Tensor:
    """The mean over a square of odd `side` about each cell of [C, h, w] maps."""
    for size, padding in (((side, 1), (side // 2, 0)), ((1, side), (0, side // 2))):
        maps = functional.avg_pool2d(maps[None], size, 1, padding, count_include_pad=False)[0]
    return maps


def standard(maps: Tensor) -> Tensor:
    """Each of [..., h, w] maps with mean 0 and deviation 1."""
    return functional.layer_norm(maps, maps.shape[-2:], eps=1e-8)
