"""Draw the proposals that teach most about an image's seeds or pseudo-labels."""

from dataclasses import dataclass

import numpy as np

from boxless.core.records import Floats, Ints
from boxless.kernels.boxes import iou
from boxless.training.bags import Bag

FOREGROUND_IOU = 0.5
# Near misses teach where an object ends. Boxes just under the threshold are too unsure to teach anything.
IOU_BANDS, BAND_WEIGHTS = (0.1, 0.4, FOREGROUND_IOU), np.array([0.3, 2, 1e-9, 6])


@dataclass(frozen=True)
class Targets:
    boxes: Floats  # [S, 4] the drawn proposals
    labels: Ints  # [S], C for background
    goals: Floats  # [S, 4] the label's box that each overlaps most


def draw_targets(bag: Bag, count: int, rng: np.random.Generator) -> Targets:
    background = len(bag.tags)
    if not len(bag.labels):
        boxes = bag.proposals[rng.integers(len(bag.proposals), size=count)]
        return Targets(boxes, np.full(count, background), boxes)
    overlaps = iou(bag.proposals, bag.labels.boxes)
    best = overlaps.max(1)
    weights = BAND_WEIGHTS[np.digitize(best, IOU_BANDS)]
    rows = rng.choice(len(weights), count, p=weights / weights.sum())
    nearest = bag.labels[overlaps[rows].argmax(1)]
    return Targets(
        bag.proposals[rows], np.where(best[rows] >= FOREGROUND_IOU, nearest.labels, background), nearest.boxes
    )
