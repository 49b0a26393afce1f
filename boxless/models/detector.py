"""The one detector. Its parts are chosen by parameters; a frozen backbone stays outside it."""

from torch import Tensor, nn

from boxless.core.params import DetectParams
from boxless.models.context_pool import context_pool, summed_area
from boxless.models.heads import Heads
from boxless.models.heatmap import HeatmapBranch
from boxless.models.projection import Projection

SURROUND = 0.25


class Detector(nn.Module):
    """Works on [h, w, D] feature maps and on boxes measured in their cells."""

    def __init__(self, params: DetectParams, class_count: int, channels: int) -> None:
        super().__init__()
        self.params = params
        self.heatmap = HeatmapBranch(channels, class_count).requires_grad_(False)  # it has its own phase
        self.projection = Projection(channels, params.features.components or channels)
        self.dropout = nn.Dropout(params.model.dropout)
        self.heads = Heads(params.model, self.projection.channels * (params.model.bins + 2) ** 2, class_count)

    def table(self, features: Tensor) -> Tensor:
        """What `pool` reads, computed once for a map."""
        return summed_area(self.dropout(self.projection(features)))

    def pool(self, table: Tensor, boxes: Tensor) -> Tensor:
        return context_pool(table, boxes, self.params.model.bins, SURROUND).flatten(1)
