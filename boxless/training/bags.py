"""What one image gives to a training step. A bag holds tags and pseudo-labels, never annotated boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from boxless.core.params.detection import StageParams
from boxless.core.records import Bools, Detections, Floats, Ints
from boxless.kernels.geometry import (
    Size,
    box_areas,
    box_factors,
    clip_boxes,
    flip_boxes,
    input_size,
    turn_boxes,
)
from boxless.training import augment

MOSAIC_CHANCE = 0.5
MOSAIC_PROPOSALS = 0.5  # the best share that each image brings; all would make a step four times as dear


@dataclass(frozen=True)
class Bag:
    image: str
    inputs: Tensor  # a cached [h, w, D] map, or [H, W, 3] pixels
    proposals: Floats  # [R, 4]
    tags: Bools  # [C]
    labels: Detections  # seeds or pseudo-labels

    @property
    def size(self) -> Size:
        return self.inputs.shape[1], self.inputs.shape[0]

    def scale_boxes(self, factors: Floats, origin: Floats | None = None) -> Bag:
        shift = 0 if origin is None else np.tile(origin, 2)
        labels = replace(self.labels, boxes=self.labels.boxes * factors + shift)
        return replace(self, proposals=self.proposals * factors + shift, labels=labels)


def joined(bags: Sequence[Bag], frames: Floats, inputs: Tensor, share: float = MOSAIC_PROPOSALS) -> Bag:
    """One bag on `inputs`, in which each of `bags` fills one box of `frames`."""
    bags = [
        bag.scale_boxes(box_factors(bag.size, frame[2:] - frame[:2]), frame[:2])
        for bag, frame in zip(bags, frames, strict=True)
    ]
    share = share if len(bags) > 1 else 1
    return Bag(
        " + ".join(bag.image for bag in bags),
        inputs,
        np.concatenate([bag.proposals[: max(1, round(share * len(bag.proposals)))] for bag in bags]),
        np.asarray(np.any([bag.tags for bag in bags], axis=0)),
        Detections.join([bag.labels for bag in bags]),
    )


def cropped(bag: Bag, frame: Ints) -> Bag:
    """What lies in a box of whole cells. Labels that it shows less than half of become background."""
    x1, y1, x2, y2 = frame
    shift, size = np.array([x1, y1, x1, y1], np.float32), (x2 - x1, y2 - y1)

    def cut(boxes: Floats) -> tuple[Floats, Bools]:
        inside = clip_boxes(boxes - shift, size)
        return inside, box_areas(inside) > box_areas(boxes) / 2

    (proposals, usable), (boxes, seen) = cut(bag.proposals), cut(bag.labels.boxes)
    labels = replace(bag.labels, boxes=boxes)[seen]
    return Bag(
        bag.image,
        bag.inputs[y1:y2, x1:x2],
        np.concatenate([np.array([[0, 0, *size]], np.float32), proposals[usable]]),
        np.isin(np.arange(len(bag.tags)), labels.labels),
        labels,
    )


def orient(bag: Bag, flip: bool, turns: int) -> Bag:
    """Mirror and turn the inputs with their boxes. For a cached map that costs no pass of the backbone."""

    def move(boxes: Floats) -> Floats:
        return turn_boxes(flip_boxes(boxes, bag.size) if flip else boxes, bag.size, turns)

    inputs = torch.rot90(bag.inputs.flip(1) if flip else bag.inputs, turns)
    labels = replace(bag.labels, boxes=move(bag.labels.boxes))
    return replace(bag, inputs=inputs, proposals=move(bag.proposals), labels=labels)


def random_orientation(bag: Bag, stage: StageParams, rng: np.random.Generator) -> Bag:
    return orient(bag, flip=bool(rng.integers(2)) and stage.weak, turns=int(rng.integers(4)) * stage.strong)


def random_view(
    bags: Sequence[Bag], stage: StageParams, sizes: Sequence[int], stride: int, rng: np.random.Generator
) -> Bag:
    """One bag of pixels, or a mosaic of four, augmented and sized for a backbone. Boxes come out in cells."""
    bags = [random_orientation(bag, stage, rng) for bag in bags]
    views = [augment.framed(bag.inputs.contiguous().numpy()) for bag in bags]
    if stage.strong:
        views = [augment.jitter(view, rng) for view in views]
    shorter = sizes[int(rng.integers(len(sizes))) if stage.weak else len(sizes) // 2] if sizes else None
    size = input_size(views[0].size, shorter, stride)
    view = augment.mosaic(views, size) if len(views) > 1 else augment.resize(views[0], size)
    return joined(bags, view.boxes["frames"] / np.float32(stride), torch.from_numpy(view.pixels))


def merge_equal_rois(bag: Bag) -> Bag:
    """Keep the first of the proposals that max pooling rounds to the same cells."""
    cells = np.floor(bag.proposals + 0.5).astype(np.uint16, order="C")
    _, first = np.unique(cells.view(np.uint64), return_index=True)
    return replace(bag, proposals=bag.proposals[np.sort(first)])
