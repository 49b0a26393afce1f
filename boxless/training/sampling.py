"""Draw the proposals that teach most about an image's seeds or pseudo-labels."""

from dataclasses import replace

import numpy as np

from boxless.core.records import Floats, Ints
from boxless.kernels.boxes import iou
from boxless.models.miners import FOREGROUND_IOU
from boxless.training.bags import Bag

# Near misses teach where an object ends. Boxes just under the threshold are too unsure to teach anything.
IOU_BANDS, BAND_WEIGHTS = (0.1, 0.4, FOREGROUND_IOU), np.array([0.3, 2, 1e-9, 6])


def draw_proposals(bag: Bag, count: int, rng: np.random.Generator) -> Bag:
    if not len(bag.labels):
        return replace(bag, proposals=bag.proposals[rng.integers(len(bag.proposals), size=count)])
    weights = BAND_WEIGHTS[np.digitize(iou(bag.proposals, bag.labels.boxes).max(1), IOU_BANDS)]
    return replace(bag, proposals=bag.proposals[rng.choice(len(weights), count, p=weights / weights.sum())])


def match_labels(bag: Bag) -> tuple[Ints, Floats]:
    """Each proposal's class, C for background, and the label's box that it overlaps most."""
    background = len(bag.tags)
    if not len(bag.labels):
        return np.full(len(bag.proposals), background), bag.proposals
    overlaps = iou(bag.proposals, bag.labels.boxes)
    nearest = bag.labels[overlaps.argmax(1)]
    return np.where(overlaps.max(1) >= FOREGROUND_IOU, nearest.labels, background), nearest.boxes
