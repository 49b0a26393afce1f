"""PLMS's choice of the detections that supervise the next stage."""

from boxless.core.params.seeds import PseudoParams
from boxless.core.records import Bools, Detections


def select_pseudo_labels(found: Detections, tags: Bools, params: PseudoParams) -> Detections:
    """`found` has been through NMS already."""
    return found[tags[found.labels] & (found.scores > params.gamma)]
