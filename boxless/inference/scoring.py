"""From an image's inputs and its proposals to detections: the same for cached maps and for new images."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from boxless.core.records import Detections, Floats
from boxless.inference.suppression import suppress
from boxless.kernels.geometry import (
    Size,
    box_areas,
    box_factors,
    clip_boxes,
    flip_boxes,
    input_size,
    resize_pixels,
)
from boxless.models.detector import BoxOutputs, Detector, Maps
from boxless.models.device import Compute
from boxless.models.heads import edge_scales

BOXES_AT_ONCE = {"cpu": 256, "cuda": 16384}  # on a CPU, what stays in the cache

View = tuple[Maps, bool]  # a test-time view's maps, and whether it is mirrored
Scores = tuple[Floats, Floats, Floats]  # the regressed boxes, their [R, C] scores and the [C] tag scores


@dataclass(frozen=True)
class Prediction:
    detections: Detections
    tag_scores: Floats  # [C]


def cells_per_pixel(features: Tensor, size: Size) -> Floats:
    """The factors that take a box on an image of `size` (width, height) to its [h, w, D] map."""
    return box_factors(size, (features.shape[1], features.shape[0]))


@torch.no_grad()
def predict(
    detector: Detector, inputs: Tensor, proposals: Floats, size: Size, compute: Compute
) -> Prediction:
    """`inputs` is a cached map or, for a tuned backbone, pixels. Boxes are on an image of `size`."""
    params = detector.params
    if params.predict.proposals == "rebuilt":
        rebuilt = rebuilt_proposals(detector, inputs, proposals, size, compute)
        proposals = rebuilt if len(rebuilt) else np.array([[0, 0, *size]], np.float32)
    boxes, scores, tag_scores = score_proposals(detector, inputs, proposals, size, compute)
    rows, labels = np.nonzero(scores >= params.predict.least_score)
    found = Detections(clip_boxes(boxes[rows], size), scores[rows, labels], labels)
    found = found[box_areas(found.boxes) > 0]
    windows = math.prod(size) * (params.features.zoom / params.features.window) ** 2
    limit = round(params.predict.max_boxes * max(1, windows))
    return Prediction(suppress(found, params.predict, limit), tag_scores)


@torch.no_grad()
def score_proposals(
    detector: Detector, inputs: Tensor, proposals: Floats, size: Size, compute: Compute
) -> Scores:
    """Means over heads, sizes and flips.

    Where tags do not depend on the bag, the boxes that the first view rules out are dropped there.
    """
    params = detector.params.predict
    views, results = list[View](), list[Scores]()
    with _precision(detector, compute):
        for view in _views(detector, inputs, compute):
            moved, scores, tag_scores = _score_view(detector, view, proposals, size)
            if detector.heatmap and not results:
                best = scores.max(1)
                rows = ~(best < min(params.least_score, float(best.max())))
                proposals, moved, scores = proposals[rows], moved[rows], scores[rows]
            results.append((moved, scores, tag_scores))
            if params.rescore and detector.heads.regress:
                views.append(view)
        moved, scores, tag_scores = (np.mean(each, axis=0) for each in zip(*results, strict=True))
        if views:
            inside = clip_boxes(moved, size)
            again = np.where(box_areas(inside)[:, None] > 0, inside, proposals)
            scores = np.sqrt(scores * np.mean([_score_view(detector, v, again, size)[1] for v in views], 0))
    return moved, scores, tag_scores


def _score_view(detector: Detector, view: View, proposals: Floats, size: Size) -> Scores:
    maps, flipped = view
    to_cells = cells_per_pixel(maps.features, size)
    cells = (flip_boxes(proposals, size) if flipped else proposals) * to_cells
    boxes = torch.from_numpy(cells).to(maps.table.device)
    outputs = _outputs(detector, maps, boxes, embeddings=False)
    if detector.params.model.refinements:
        scores = outputs.logits.softmax(2).mean(1)[:, :-1]
    else:
        scores = detector.mil_scores(maps, boxes, outputs.streams)
    nearby = detector.nearby_tag_scores(maps, boxes, outputs.streams)
    scores = scores * nearby**detector.params.predict.tag_power
    moved = proposals
    if detector.heads.regress:
        moved = (boxes + outputs.offsets * edge_scales(boxes)).cpu().numpy() / to_cells
        moved = flip_boxes(moved, size) if flipped else moved
    return moved, scores.cpu().numpy(), detector.tag_scores(maps, outputs.streams).cpu().numpy()


@torch.no_grad()
def rebuilt_proposals(
    detector: Detector, inputs: Tensor, proposals: Floats, size: Size, compute: Compute
) -> Floats:
    """IPR's proposals on the first view. No tags are known, so every class that passes `ipr.psi` clusters."""
    with _precision(detector, compute):
        maps, _ = next(_views(detector, inputs, compute))
        to_cells = cells_per_pixel(maps.features, size)
        boxes = torch.from_numpy(proposals * to_cells).to(compute.device)
        outputs = _outputs(detector, maps, boxes, embeddings=True)
        classes = torch.arange(detector.class_count, device=compute.device)
        scores = detector.mil_scores(maps, boxes, outputs.streams)
        clusters = detector.cluster(boxes, outputs.embeddings, scores, classes)
        return detector.rebuild(maps, proposals * to_cells, clusters, classes) / to_cells


def _precision(detector: Detector, compute: Compute) -> torch.autocast:
    """Heads on cached features run in float32, which is cheap there."""
    return Compute(compute.device, compute.bf16 and detector.backbone is not None).autocast()


def _views(detector: Detector, inputs: Tensor, compute: Compute) -> Iterator[View]:
    params = detector.params.predict
    for shorter in params.sizes or [None]:
        sized = inputs
        if detector.backbone:
            size = input_size((inputs.shape[1], inputs.shape[0]), shorter, detector.backbone.stride)
            sized = torch.from_numpy(resize_pixels(inputs.numpy(), size))
        sized = sized.to(compute.device)
        yield detector.read(sized), False
        if params.flip:
            yield detector.read(sized.flip(1)), True


def _outputs(detector: Detector, maps: Maps, boxes: Tensor, embeddings: bool) -> BoxOutputs:
    parts = []
    for some in boxes.split(BOXES_AT_ONCE[boxes.device.type]):
        part: BoxOutputs = detector([maps], [some])
        parts.append(part if embeddings else part._replace(embeddings=some))  # they are most of the memory
    return BoxOutputs(*map(torch.cat, zip(*parts, strict=True)))
