"""From many overlapping boxes to about one for each object."""

from dataclasses import replace

import numpy as np

from boxless.core.params.detection import PredictParams
from boxless.core.records import Detections
from boxless.kernels.boxes import nms, softened_scores, voted_boxes

SAME_BOX = 0.6  # IoU
BOXES_PER_OBJECT = 8  # room for those that differ more, or a crowd's best objects would take every place


def suppress(found: Detections, params: PredictParams, limit: int) -> Detections:
    """At most `limit` boxes, best first."""
    most_iou, most = (
        (max(params.nms, SAME_BOX), BOXES_PER_OBJECT * limit) if params.soft else (params.nms, limit)
    )
    kept = found[nms(found.boxes, found.scores, most_iou, found.labels, limit=most)]
    kept = replace(kept, boxes=voted_boxes(kept, found, params.vote))
    if not params.soft:
        return kept
    kept = replace(kept, scores=softened_scores(kept, params.nms))
    kept = kept[kept.scores >= params.least_score]
    return kept[np.argsort(-kept.scores, kind="stable")[:limit]]
