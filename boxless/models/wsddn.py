"""WSDDN's two streams: which class a box shows, and which box best shows a class.

A branch's logits are [R, 2C + 1] or [R, 2C]: the class stream, with or without a background column,
and then the box stream.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxless.models.context_pool import context_pool, summed_area

SURROUND = 0.1


def stream_width(class_count: int, background: bool) -> int:
    """With one class a softmax over classes is always 1 and has no gradient, so background joins it."""
    return 2 * class_count + (background or class_count == 1)


def two_stream_scores(logits: Tensor, class_count: int) -> Tensor:
    """[R, C] for one whole bag. Each column sums to the image's tag probability, Eq. 1's phi."""
    which_class, which_box = logits.float().tensor_split([-class_count], dim=1)
    return which_class.softmax(dim=1)[:, :class_count] * which_box.softmax(dim=0)


class ContrastBranch(nn.Module):
    """Both streams as linear maps of the cells, averaged over a box.

    On frozen features nothing else says where an object ends, so the box stream is what a box holds
    less what lies beside it, as in ContextLocNet (Kantorov et al., 2016).
    """

    def __init__(self, channels: int, class_count: int) -> None:
        super().__init__()
        self.class_count = class_count
        self.streams = nn.Linear(channels, stream_width(class_count, background=True))
        nn.init.normal_(self.streams.weight, std=0.001)
        nn.init.zeros_(self.streams.bias)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The table that `logits` reads, and the box stream's [C, h, w] maps."""
        which_class, which_box = self.streams(features).float().tensor_split([-self.class_count], dim=2)
        # Off the map a strip reads 0. Centred, that is the mean, so the whole image has no contrast.
        which_box = which_box - which_box.mean(dim=(0, 1))
        return summed_area(torch.cat([which_class, which_box], dim=2)), which_box.detach().permute(2, 0, 1)

    def logits(self, table: Tensor, boxes: Tensor) -> Tensor:
        pooled = context_pool(table, boxes, bins=1, surround=SURROUND).flatten(1, 2)
        which_class, inside = pooled[:, 4].tensor_split([-self.class_count], dim=1)
        sides = pooled[:, 1::2, -self.class_count :]
        return torch.cat([which_class, inside - (sides.amax(1) + sides.mean(1)) / 2], dim=1)

    def prior(self, logits: Tensor) -> Tensor:
        """[R, C + 1]: the two streams as logits of each class against background, needing no bag."""
        which_class, which_box = logits.tensor_split([-self.class_count], dim=1)
        return functional.pad(which_class.log_softmax(dim=1)[:, :-1] + which_box, (0, 1))
