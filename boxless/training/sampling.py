"""Draw the proposals that teach most about an image's seeds or pseudo-labels."""

from dataclasses import replace

import numpy as np

from boxless.core.records import Floats, Ints
from boxless.kernels.boxes import iou
from boxless.models.miners import FOREGROUND_IOU
from boxless.training.bags import Bag

# Near misses teach where an object ends. Boxes just under the threshold are too unsure to teach anything.
IOU_BANDS, BAND_WEIGHTS = (0.1, 0.4, FOREGROUND_IOU), np.array([0.3, 2, 1e-9, 3])
COPIES, SPREAD = 12, 0.2  # shaken copies of each label, which reach objects that no proposal fits
LEAST_SIDE = 0.3  # cells


def draw_proposals(bag: Bag, count: int, rng: np.random.Generator) -> Bag:
    if not len(bag.labels):
        return replace(bag, proposals=bag.proposals[rng.integers(len(bag.proposals), size=count)])
    boxes = np.concatenate([bag.proposals, _shaken(bag, rng)])
    weights = BAND_WEIGHTS[np.digitize(iou(boxes, bag.labels.boxes).max(1), IOU_BANDS)]
    return replace(bag, proposals=boxes[rng.choice(len(weights), count, p=weights / weights.sum())])


def _shaken(bag: Bag, rng: np.random.Generator) -> Floats:
    boxes = bag.labels.boxes.repeat(COPIES, axis=0)
    moves = rng.standard_normal(boxes.shape, np.float32) * SPREAD * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    boxes = (boxes + moves).clip(0, np.float32(bag.size * 2))
    return np.asarray(boxes[(boxes[:, 2:] - boxes[:, :2] > LEAST_SIDE).all(1)])


def match_labels(bag: Bag) -> tuple[Ints, Floats]:
    """Each proposal's class, C for background, and the label's box that it overlaps most."""
    background = len(bag.tags)
    if not len(bag.labels):
        return np.full(len(bag.proposals), background), bag.proposals
    overlaps = iou(bag.proposals, bag.labels.boxes)
    nearest = bag.labels[overlaps.argmax(1)]
    return np.where(overlaps.max(1) >= FOREGROUND_IOU, nearest.labels, background), nearest.boxes
