"""PLMS's choice of the detections that supervise the next stage."""

from boxless.core.params.seeds import PseudoParams
from boxless.core.records import Bools, Detections
from boxless.kernels.boxes import iou


def select_pseudo_labels(found: Detections, tags: Bools, params: PseudoParams) -> Detections:
    """`found` has been through NMS already."""
    return found[tags[found.labels] & (found.scores > params.gamma)]


def with_anchors(labels: Detections, anchors: Detections) -> Detections:
    """The user's own boxes take the place of the labels that they overlap. Points are left out."""
    drawn = anchors[(anchors.boxes[:, 2:] > anchors.boxes[:, :2]).all(1)]
    replaced = (iou(labels.boxes, drawn.boxes) > 0.3) & (labels.labels[:, None] == drawn.labels)
    return Detections.join([drawn, labels[~replaced.any(1)]])
