"""The layers that classify a pooled box and move its edges."""

from torch import Tensor, nn

from boxless.core.params.detection import ModelParams
from boxless.models.wsddn import stream_width

OFFSET_SCALE = 0.2


class Heads(nn.Module):
    """A trunk of two layers, and on it one layer for each output that the parameters ask for."""

    def __init__(
        self, params: ModelParams, inputs: int, class_count: int, fc: tuple[nn.Linear, nn.Linear] | None
    ) -> None:
        super().__init__()
        self.refinements, self.class_count = params.refinements, class_count
        width = fc[1].out_features if fc else params.hidden
        if fc:
            dropout = nn.Dropout(params.dropout)
            self.trunk = nn.Sequential(fc[0], nn.ReLU(), dropout, fc[1], nn.ReLU(), dropout)
        else:
            self.trunk = nn.Sequential(
                nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width), nn.GELU()
            )
        self.refine = nn.Linear(width, params.refinements * (class_count + 1)) if params.refinements else None
        self.regress = nn.Linear(width, 4) if params.miner == "seeds" else None
        self.mil = nn.Linear(width, stream_width(class_count, False)) if params.mil == "wsddn" else None
        for layer in (self.refine, self.mil):
            if layer and params.miner != "seeds":  # mining goes astray from confident first scores
                nn.init.normal_(layer.weight, std=0.01)
                nn.init.zeros_(layer.bias)

    def forward(self, pooled: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The first layer's output, then the `logits`, `offsets` and `streams` of `BoxOutputs`."""
        first, *rest = self.trunk
        hidden = embedded = first(pooled)
        for layer in rest:
            hidden = layer(hidden)
        logits, offsets, streams = (
            (head(hidden) if head else hidden[:, :0]).float()
            for head in (self.refine, self.regress, self.mil)
        )
        logits = logits.view(len(pooled), self.refinements, self.class_count + 1)
        return embedded, logits, offsets * OFFSET_SCALE, streams


def edge_scales(boxes: Tensor) -> Tensor:
    """[R, 4] width, height, width, height: the units of `offsets`."""
    return (boxes[:, 2:] - boxes[:, :2]).tile(2)
