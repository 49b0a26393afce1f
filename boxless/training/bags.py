"""What one image gives to a training step. A bag holds tags and pseudo-labels, never annotated boxes."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from boxless.core.records import Bools, Detections, Floats
from boxless.training.augment import flip_boxes, turn_boxes


@dataclass(frozen=True)
class Bag:
    image: str
    features: Tensor  # [h, w, D]
    proposals: Floats  # [R, 4] in cells
    tags: Bools  # [C]
    labels: Detections  # seeds or pseudo-labels, in cells

    @property
    def size(self) -> tuple[int, int]:
        return self.features.shape[1], self.features.shape[0]


def orient(bag: Bag, flip: bool, turns: int) -> Bag:
    """Mirror and turn a cached map with its boxes, which costs no pass of the backbone."""

    def move(boxes: Floats) -> Floats:
        return turn_boxes(flip_boxes(boxes, bag.size) if flip else boxes, bag.size, turns)

    features = torch.rot90(bag.features.flip(1) if flip else bag.features, turns)
    labels = replace(bag.labels, boxes=move(bag.labels.boxes))
    return replace(bag, features=features, proposals=move(bag.proposals), labels=labels)


def random_orientation(bag: Bag, rng: np.random.Generator) -> Bag:
    return orient(bag, flip=bool(rng.integers(2)), turns=int(rng.integers(4)))
