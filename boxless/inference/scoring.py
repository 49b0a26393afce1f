"""From a feature map and its proposals to detections: the same for cached maps and for new images."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from boxless.core.records import Detections, Floats
from boxless.kernels.boxes import nms
from boxless.models.detector import Detector
from boxless.models.heads import edge_scales
from boxless.models.heatmap import tag_logits

LEAST_SCORE = 0.005
BOXES_AT_ONCE = {"cpu": 256, "cuda": 16384}  # on a CPU, what stays in the cache


@dataclass(frozen=True)
class Prediction:
    detections: Detections
    tag_scores: Floats  # [C]


def cells_per_pixel(features: Tensor, size: tuple[int, int]) -> Floats:
    """The factors that take a box on an image of `size` (width, height) to its [h, w, D] map."""
    return np.tile(np.divide(features.shape[1::-1], size), 2).astype(np.float32)


@torch.no_grad()
def predict(detector: Detector, features: Tensor, proposals: Floats, size: tuple[int, int]) -> Prediction:
    """Boxes come and go in the pixels of an image of `size`. Runs in float32, which is cheap here."""
    params, to_cells = detector.params, cells_per_pixel(features, size)
    tag_scores = tag_logits(detector.heatmap(features), params.heatmap.top_k).sigmoid()
    table = detector.table(features)
    found = []
    for boxes in (
        torch.from_numpy(proposals * to_cells).to(features.device).split(BOXES_AT_ONCE[features.device.type])
    ):
        outputs = detector.heads(detector.pool(table, boxes))
        scores = (outputs.logits.softmax(1)[:, :-1] * tag_scores.sqrt()).cpu().numpy()
        moved = (boxes + outputs.offsets * edge_scales(boxes)).cpu().numpy() / to_cells
        rows, labels = np.nonzero(scores >= LEAST_SCORE)
        found.append(Detections(moved[rows].clip(0, np.float32(size * 2)), scores[rows, labels], labels))
    joined = Detections.join(found)
    joined = joined[(joined.boxes[:, 2:] > joined.boxes[:, :2]).all(1)]
    windows = math.prod(size) * (params.features.zoom / params.features.window) ** 2
    limit = round(params.predict.max_boxes * max(1, windows))
    kept = nms(joined.boxes, joined.scores, params.predict.nms, joined.labels, limit=limit)
    return Prediction(joined[kept], tag_scores.cpu().numpy())
