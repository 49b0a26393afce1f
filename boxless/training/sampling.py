"""Draw the proposals that teach most about an image's seeds or pseudo-labels."""

import math
from dataclasses import replace

import numpy as np

from boxless.core.records import Floats, Ints
from boxless.kernels.boxes import iou
from boxless.kernels.geometry import Size, box_areas, clip_boxes
from boxless.models.miners import FOREGROUND_IOU
from boxless.training.bags import Bag, cropped

# Near misses teach where an object ends. Boxes just under the threshold are too unsure to teach anything.
IOU_BANDS, BAND_WEIGHTS = (0.1, 0.4, FOREGROUND_IOU), np.array([0.3, 2, 1e-9, 3])
PART_WEIGHT = 1.5  # a small box within a large object overlaps it little, yet looks like it
COPIES, SPREAD = 12, 0.2  # shaken copies of each label, which reach objects that no proposal fits
LEAST_SIDE = 0.3  # cells
WINDOW_CELLS = 42


def draw_proposals(bag: Bag, count: int, rng: np.random.Generator) -> Bag:
    if not len(bag.labels):
        return replace(bag, proposals=bag.proposals[rng.integers(len(bag.proposals), size=count)])
    boxes = np.concatenate([bag.proposals, _shaken(bag, rng)])
    overlaps, areas = iou(boxes, bag.labels.boxes), box_areas(boxes)[:, None]
    bands = np.digitize(overlaps.max(1), IOU_BANDS)
    shared = overlaps / (1 + overlaps) * (areas + box_areas(bag.labels.boxes))
    weights = np.where((bands == 0) & (shared > areas / 2).any(1), PART_WEIGHT, BAND_WEIGHTS[bands])
    return replace(bag, proposals=boxes[rng.choice(len(weights), count, p=weights / weights.sum())])


def _shaken(bag: Bag, rng: np.random.Generator) -> Floats:
    boxes = bag.labels.boxes.repeat(COPIES, axis=0)
    moves = rng.standard_normal(boxes.shape, np.float32) * SPREAD * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    boxes = clip_boxes(boxes + moves, bag.size)
    return np.asarray(boxes[(boxes[:, 2:] - boxes[:, :2] > LEAST_SIDE).all(1)])


def window_count(size: Size) -> int:
    """How many times a map of `size` is drawn in an epoch, so that large images count by their area."""
    return max(1, round(math.prod(size) / math.prod(_window(size))))


def draw_window(bag: Bag, rng: np.random.Generator) -> Bag:
    """A tile's worth of a large map, in half of the draws about a label. A small map stays whole."""
    size, window = np.array(bag.size), np.array(_window(bag.size))
    if (window == size).all():
        return bag
    centre = rng.random(2) * size
    if len(bag.labels) and rng.random() < 0.5:
        box = bag.labels.boxes[rng.integers(len(bag.labels))]
        centre = (box[:2] + box[2:]) / 2 + (rng.random(2) - 0.5) * window / 2
    corner = (centre - window / 2).round().astype(int).clip(0, size - window)
    return cropped(bag, np.concatenate([corner, corner + window]))


def _window(size: Size) -> Size:
    return min(size[0], WINDOW_CELLS), min(size[1], WINDOW_CELLS)


def match_labels(bag: Bag) -> tuple[Ints, Floats]:
    """Each proposal's class, C for background, and the label's box that it overlaps most."""
    background = len(bag.tags)
    if not len(bag.labels):
        return np.full(len(bag.proposals), background), bag.proposals
    overlaps = iou(bag.proposals, bag.labels.boxes)
    nearest = bag.labels[overlaps.argmax(1)]
    return np.where(overlaps.max(1) >= FOREGROUND_IOU, nearest.labels, background), nearest.boxes
