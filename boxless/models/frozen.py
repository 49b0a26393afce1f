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
    """[h, w, D] in float16, on the device. The cells cover the image exactly."""
    stride = backbone.stride
    height, width = (max(1, round(side * params.zoom / stride)) for side in pixels.shape[:2])
    method = cv2.INTER_CUBIC if params.zoom >= 1 else cv2.INTER_AREA
    zoomed = cv2.resize(pixels, (width * stride, height * stride), interpolation=method)
    cells = torch.from_numpy(zoomed).to(compute.device).view(height, stride, width, stride, 3)

    limit = max(1, params.window // stride)
    windows = list(product(*(spans(side, limit, int(limit * OVERLAP)) for side in (height, width))))
    batch = CUDA_BATCH if compute.device.type == "cuda" else 1
    features = cells.new_empty((height, width, backbone.channels), dtype=torch.float16)
    for first in range(0, len(windows), batch):
        group = windows[first : first + batch]
        views = torch.stack([cells[rows.seen, :, columns.seen] for rows, columns in group])
        with compute.autocast():
            maps = backbone(views.flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        for (rows, columns), window in zip(group, maps, strict=True):
            features[rows.owned, columns.owned] = window[rows.inner, columns.inner]
    return features
