"""A few trained convolutions over frozen features, which sharpen them before boxes are pooled."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional


class Neck(nn.Module):
    """[h, w, D] -> [h, w, width]. Each cell is normalised alone, so an image's size changes nothing."""

    def __init__(self, channels: int, width: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.narrow = nn.Linear(channels, width)
        self.convolutions = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=d, dilation=d) for d in dilations
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in dilations)

    def forward(self, features: Tensor) -> Tensor:
        cells: Tensor = self.narrow(features)[None]
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            cells = cells + functional.gelu(norm(convolution(cells.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)))
        return cells[0]
