"""Feature maps from a frozen backbone, for images of any size."""

from itertools import product

import cv2
import torch
from torch import Tensor

from boxless.core.params.detection import FeatureParams
from boxless.core.records import Pixels
from boxless.models.backbones import Backbone
from boxless.models.device import Compute
from boxless.models.windows import spans

OVERLAP = 1 / 8  # of a window
CUDA_BATCH = 32


@torch.no_grad()
def frozen_features(backbone: Backbone, pixels: Pixels, params: FeatureParams, compute: Compute) -> Tensor:
    """[h, w, D] in float16, on the device. The cells cover the image exactly.

    Overlapping windows fade into each other, since a hard seam would look like an object's edge.
    """
    stride = backbone.stride
    height, width = (max(1, round(side * params.zoom / stride)) for side in pixels.shape[:2])
    method = cv2.INTER_CUBIC if params.zoom >= 1 else cv2.INTER_AREA
    zoomed = cv2.resize(pixels, (width * stride, height * stride), interpolation=method)
    cells = torch.from_numpy(zoomed).to(compute.device).view(height, stride, width, stride, 3)

    limit = max(1, params.window // stride)
    windows = list(product(*(spans(side, limit, int(limit * OVERLAP)) for side in (height, width))))
    batch = CUDA_BATCH if compute.device.type == "cuda" else 1
    sums = cells.new_zeros((height, width, backbone.channels), dtype=torch.float32)
    totals = sums.new_zeros((height, width, 1))
    for first in range(0, len(windows), batch):
        group = windows[first : first + batch]
        views = torch.stack([cells[rows.seen, :, columns.seen] for rows, columns in group])
        with compute.frozen():
            maps = backbone(views.flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        weights = torch.outer(*(_depths(side, compute.device) for side in maps.shape[1:3]))[..., None]
        for (rows, columns), window in zip(group, maps, strict=True):
            sums[rows.seen, columns.seen] += window * weights
            totals[rows.seen, columns.seen] += weights
    return sums.div_(totals).half()


def _depths(length: int, device: torch.device) -> Tensor:
    """How far each cell's centre lies from the nearer end."""
    centres = torch.arange(length, device=device) + 0.5
    return torch.minimum(centres, length - centres)
