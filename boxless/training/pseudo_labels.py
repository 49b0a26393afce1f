"""PLMS's choice of the detections that supervise the next stage."""

import numpy as np

from boxless.core.params.seeds import PseudoParams
from boxless.core.records import Bools, Detections
from boxless.kernels.boxes import iou, nms
from boxless.kernels.geometry import box_areas
from boxless.models.seeds import SAME_OBJECT


def select_pseudo_labels(
    found: Detections, tags: Bools, seeds: Detections, params: PseudoParams
) -> Detections:
    """`found` has been through NMS already. Without seeds this is the paper's rule."""
    found = found[tags[found.labels]]
    confident = found[found.scores > params.gamma]
    if not len(seeds):
        return confident
    labels = Detections.join([_confirmed(seeds, found, params.confirm), confident] if len(found) else [])
    in_order = -np.arange(len(labels), dtype=np.float32)
    labels = labels[nms(labels.boxes, in_order, max_iou=0.4, labels=labels.labels, max_cover=0.7)]
    # A tag left with no label would have its objects taught as background, and a weak class would die out.
    lost = (seeds[seeds.labels == label] for label in np.setdiff1d(seeds.labels, labels.labels))
    return Detections.join([labels, *(own[own.scores == own.scores.max()] for own in lost)])


def _confirmed(seeds: Detections, found: Detections, least_score: float) -> Detections:
    """The seeds that the detector finds again, best first, each moved halfway to its detection.

    Masks know edges, and tell neighbours apart, better than a detector that learnt from them.
    """
    support = (iou(seeds.boxes, found.boxes) > 0.5) * (seeds.labels[:, None] == found.labels) * found.scores
    moved = Detections((seeds.boxes + found.boxes[support.argmax(1)]) / 2, support.max(1), seeds.labels)
    moved = moved[moved.scores > least_score]
    return moved[np.argsort(-moved.scores, kind="stable")]


def with_anchors(labels: Detections, anchors: Detections) -> Detections:
    """The user's own boxes take the place of the labels that they contradict. Points are left out.

    Those are the same object in any class, and in its own class also its parts and its group.
    """
    drawn = anchors[box_areas(anchors.boxes) > 0]
    overlaps, areas = (
        iou(labels.boxes, drawn.boxes),
        (box_areas(labels.boxes)[:, None], box_areas(drawn.boxes)),
    )
    nested = overlaps / (1 + overlaps) * np.add(*areas) > 0.75 * np.minimum(*areas)  # the left side is shared
    own_class = labels.labels[:, None] == drawn.labels
    replaced = np.where(own_class, (overlaps > 0.3) | nested, overlaps > SAME_OBJECT)
    return Detections.join([drawn, labels[np.flatnonzero(~replaced.any(1))]])
