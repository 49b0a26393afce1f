"""From many overlapping boxes to about one for each object."""

from dataclasses import replace

import numpy as np

from boxless.core.params.detection import PredictParams
from boxless.core.records import Detections
from boxless.kernels.boxes import nms, softened_scores, voted_boxes

SAME_BOX = 0.6  # IoU


def suppress(found: Detections, params: PredictParams, limit: int) -> Detections:
    """At most `limit` boxes, best first."""
    most_iou = max(params.nms, SAME_BOX) if params.soft else params.nms
    # Soft suppression goes on to rule out about half.
    kept = found[nms(found.boxes, found.scores, most_iou, found.labels, limit=limit * (1 + params.soft))]
    kept = replace(kept, boxes=voted_boxes(kept, found, params.vote))
    if not params.soft:
        return kept
    kept = replace(kept, scores=softened_scores(kept, params.nms))
    kept = kept[kept.scores >= params.least_score]
    return kept[np.argsort(-kept.scores, kind="stable")[:limit]]
