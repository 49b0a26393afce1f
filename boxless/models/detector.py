"""The one detector. Its parts are chosen by parameters; a frozen backbone stays outside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from boxless.core.params import DetectParams
from boxless.core.records import Floats
from boxless.kernels.roi_pool import max_roi_pool
from boxless.models import vgg
from boxless.models.backbones import Backbone
from boxless.models.context_pool import context_pool, summed_area
from boxless.models.heads import Heads
from boxless.models.heatmap import TILE_CELLS, HeatmapBranch, box_scores, nearby_tag_logits, tag_logits
from boxless.models.ipr import Clusters, find_clusters, rebuild_proposals
from boxless.models.neck import Neck
from boxless.models.projection import Projection
from boxless.models.weights import weights_file
from boxless.models.wsddn import ContrastBranch, two_stream_scores

SURROUND = 0.25


@dataclass(frozen=True)
class Maps:
    """What the detector computes once for an image."""

    features: Tensor  # [h, w, D] from the backbone
    table: Tensor  # what boxes are pooled from
    contrast: tuple[Tensor, Tensor] | None  # the output of a ContrastBranch
    heat: Tensor | None  # [C, h, w] from a HeatmapBranch


class BoxOutputs(NamedTuple):
    """A row for each box. What the detector has no head for is zero columns wide."""

    embeddings: Tensor  # [R, E], the features that IPR and PBCL compare
    logits: Tensor  # [R, T, C + 1]
    offsets: Tensor  # [R, 4] moves of the edges, over the box's size
    streams: Tensor  # [R, ...] WSDDN's logits


class Detector(nn.Module):
    """Works on one image's inputs and on boxes measured in the cells of its feature map.

    `channels` is that of the cached features. A tuned backbone knows its own, and with `pretrained`
    it and fc6 and fc7 get their published weights.
    """

    def __init__(
        self, params: DetectParams, class_count: int, channels: int, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.params, self.class_count, model = params, class_count, params.model
        self.backbone = Backbone(params.backbone, pretrained) if params.backbone.tuned_blocks else None
        # The heatmap branch has a training phase of its own.
        heatmap = model.mil == "heatmap"
        self.heatmap = HeatmapBranch(channels, class_count).requires_grad_(False) if heatmap else None
        self.projection = None
        if self.backbone:
            channels = self.backbone.channels
        elif params.features.components:
            self.projection = Projection(channels, params.features.components)
            channels = self.projection.channels
        self.contrast = ContrastBranch(channels, class_count) if model.mil == "contrast" else None
        self.neck = Neck(channels, model.neck_width, model.neck) if model.neck else None
        channels = model.neck_width if self.neck else channels
        fc = None
        if model.trunk == "vgg":
            file = weights_file(params.backbone) if pretrained else None
            fc = vgg.fully_connected(params.backbone.name.split(".")[0], file)
        self.dropout = nn.Dropout(0 if fc else model.dropout)
        bins = model.bins + 2 * (model.pooling == "average")
        self.heads = Heads(model, channels * bins**2, class_count, fc)

    def read(self, inputs: Tensor) -> Maps:
        """`inputs` is a cached [h, w, D] map, or for a tuned backbone [H, W, 3] pixels in whole cells."""
        if self.backbone:
            cells = inputs = self.backbone(inputs.permute(2, 0, 1)[None])[0].permute(1, 2, 0)
        else:
            inputs = inputs.float()
            cells = self.projection(inputs) if self.projection else inputs
        table = self.dropout(self.neck(cells) if self.neck else cells)
        table = summed_area(table) if self.params.model.pooling == "average" else table
        contrast = self.contrast(cells) if self.contrast else None
        return Maps(inputs, table, contrast, self.heatmap(inputs) if self.heatmap else None)

    def forward(self, maps: Sequence[Maps], boxes: Sequence[Tensor]) -> BoxOutputs:
        """The boxes of several images, in order, through the heads together."""
        pairs = list(zip(maps, boxes, strict=True))
        pooled = _joined([self._pool(each.table, own) for each, own in pairs])
        embedded, logits, offsets, streams = self.heads(pooled)
        if self.contrast:
            tables = [each.contrast[0] for each in maps if each.contrast]
            streams = _joined(list(map(self.contrast.logits, tables, boxes, strict=True)))
            # The paper's heads share a trunk that the tags have shaped; these correct the branch instead.
            logits = logits + self.contrast.prior(streams.detach())[:, None]
        # PBCL's gradient must reach something that trains: the backbone, or else the trunk's first layer.
        return BoxOutputs(pooled if self.backbone else embedded, logits, offsets, streams)

    def _pool(self, table: Tensor, boxes: Tensor) -> Tensor:
        bins = self.params.model.bins
        if self.params.model.pooling == "max":
            return max_roi_pool(table.permute(2, 0, 1), boxes, bins).permute(0, 2, 3, 1).flatten(1)
        return context_pool(table, boxes, bins, SURROUND).flatten(1)

    def mil_scores(self, maps: Maps, boxes: Tensor, streams: Tensor) -> Tensor:
        """The paper's q: [R, C] for one whole bag."""
        if maps.heat is not None:
            return box_scores(maps.heat, boxes)
        return two_stream_scores(streams, self.class_count)

    def tag_scores(self, maps: Maps, streams: Tensor) -> Tensor:
        """[C] probabilities, for one whole bag."""
        if maps.heat is not None:
            return tag_logits(maps.heat, self.params.heatmap.top_k).sigmoid()
        return two_stream_scores(streams, self.class_count).sum(dim=0).clamp(max=1)

    def nearby_tag_scores(self, maps: Maps, boxes: Tensor, streams: Tensor) -> Tensor:
        """[R, C] or [C]: `tag_scores` about each box, where the MIL branch can tell."""
        if maps.heat is not None:
            return nearby_tag_logits(maps.heat, self.params.heatmap.top_k, TILE_CELLS, boxes).sigmoid()
        return self.tag_scores(maps, streams)

    def saliency(self, maps: Maps) -> Tensor:
        """[C, h, w]: the MIL branch's maps where it has any, or else the paper's sum of the channels."""
        if maps.heat is not None:
            return maps.heat
        if maps.contrast:
            return maps.contrast[1]
        return maps.features.detach().sum(dim=2, dtype=torch.float32).expand(self.class_count, -1, -1)

    def cluster(self, boxes: Tensor, embeddings: Tensor, scores: Tensor, classes: Tensor) -> Clusters:
        return find_clusters(embeddings, boxes, scores.index_select(1, classes), self.params.ipr)

    def rebuild(self, maps: Maps, boxes: Floats, clusters: Clusters, classes: Tensor) -> Floats:
        """IPR's proposals from the `clusters` of those `classes`."""
        saliency = self.saliency(maps).index_select(0, classes).cpu().numpy()
        return rebuild_proposals(
            clusters, boxes, saliency, self.params.ipr.min_cells, self.params.ipr.upsample
        )


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)  # one bag of VGG's is 200 MB to copy
