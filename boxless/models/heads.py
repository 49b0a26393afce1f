"""The layers that classify a pooled box and move its edges."""

from dataclasses import dataclass

from torch import Tensor, nn

from boxless.core.params.detection import ModelParams

OFFSET_SCALE = 0.2


@dataclass(frozen=True)
class BoxOutputs:
    logits: Tensor  # [R, C + 1]
    offsets: Tensor  # [R, 4] moves of the edges, over the box's size


class Heads(nn.Module):
    def __init__(self, params: ModelParams, inputs: int, class_count: int) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Linear(inputs, params.hidden), nn.GELU(), nn.Linear(params.hidden, params.hidden), nn.GELU()
        )
        self.refine = nn.Linear(params.hidden, class_count + 1)
        self.regress = nn.Linear(params.hidden, 4)

    def forward(self, pooled: Tensor) -> BoxOutputs:
        hidden = self.trunk(pooled)
        return BoxOutputs(self.refine(hidden).float(), self.regress(hidden).float() * OFFSET_SCALE)


def edge_scales(boxes: Tensor) -> Tensor:
    """[R, 4] width, height, width, height: the units of `offsets`."""
    return (boxes[:, 2:] - boxes[:, :2]).tile(2)
