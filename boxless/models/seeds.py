"""Seeds: the masks, or else the proposals, that a class's heatmap picks out. Boxes are in cells."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from boxless.core.params.seeds import SeedParams
from boxless.core.records import Bools, Detections, Floats, Ints
from boxless.kernels.boxes import iou, nms
from boxless.kernels.geometry import box_areas
from boxless.models.heatmap import box_scores, relative_heat
from boxless.models.masks import Masks
from boxless.models.shape_prior import ShapePrior

SAME_MASK, MOST_SHARED = 0.85, 0.3  # the cosine of two covers; the share of one mask inside another
SAME_OBJECT, FITTING = 0.6, 0.4  # the IoU of two seeds; that of an anchor's box and its mask's
PRIOR_ROUNDS, PRIOR_KEEP = 2, 0.6
ANCHOR_SHARE = 1 / 8  # in the prior, an anchor weighs this share of all seeds together
MARGIN_VOTES = 2  # the default margin counts as this many anchors


@dataclass(frozen=True)
class Candidates:
    """The masks of one image, scored for one class."""

    boxes: Floats
    shapes: Floats
    whole: Bools
    scores: Floats
    clashes: csr_array  # [M, M] masks that cannot both be objects
    anchors: Floats  # [A, 4] boxes or points that the user gave
    groups: Bools  # [M] masks that cover the middles of several anchors


def score_masks(masks: Masks, heat: Tensor, anchors: Floats) -> Candidates:
    """`heat` is the class's [h, w] map."""
    areas = masks.cover.sum(axis=1)
    inside = masks.cover @ relative_heat(heat[None]).flatten().numpy() / areas
    shared = masks.cover @ masks.cover.T
    pairs, own = shared.tocoo(), shared.diagonal()
    # Many prompts give a whole object's mask, and few give each of its parts.
    same = pairs.data > SAME_MASK * np.sqrt(own[pairs.row] * own[pairs.col])
    votes = np.bincount(pairs.row[same], minlength=len(own))
    clash = pairs.data > MOST_SHARED * np.minimum(own[pairs.row], own[pairs.col])
    clashes = csr_array((clash[clash], (pairs.row[clash], pairs.col[clash])), shape=shared.shape)
    scores = inside.clip(min=0.01) * np.sqrt(masks.quality) * (areas * votes) ** 0.1
    x, y = ((anchors[:, :2] + anchors[:, 2:]) // 2).astype(np.int64).T
    middles = np.unique(np.ravel_multi_index((y, x), tuple(heat.shape), mode="clip"))
    groups = (masks.cover[:, middles] >= 0.5).sum(axis=1) > 1
    return Candidates(
        masks.boxes, masks.shapes, masks.whole, scores.astype(np.float32), clashes, anchors, groups
    )


def mask_seeds(images: list[Candidates], label: int, params: SeedParams) -> list[Detections]:
    """One class's seeds in every image that is tagged with it. The best and the anchored score 1."""
    scores = [each.scores for each in images]
    for _ in range(PRIOR_ROUNDS):
        prior = _fit_prior(images, scores)
        scores = [each.scores * prior(each.shapes) ** params.shape_power for each in images]
    margin = _margin(images, params.margin)
    seeds = []
    for each, own in zip(images, scores, strict=True):
        given = _anchored(each, own)
        rows = _choose(each, own, params.keep, given)
        shares = np.where(np.isin(rows, given), 1, own[rows] / own.max(initial=1e-9))
        seeds.append(Detections(_grown(each.boxes[rows], margin), shares, np.full(len(rows), label)))
    return seeds


def one_class_each(seeds: Detections) -> Detections:
    """One image's seeds, without those that another class claims more strongly.

    Beside a basketball court, the tennis courts are warm for both. A score of 1 always stays.
    """
    kept = seeds.scores >= 1
    kept[nms(seeds.boxes, seeds.scores, SAME_OBJECT)] = True
    return seeds[kept]


def proposal_seeds(proposals: Floats, heat: Tensor, label: int, params: SeedParams) -> Detections:
    scores = box_scores(heat[None], torch.from_numpy(proposals))[:, 0].numpy()
    found = Detections(proposals, scores / scores.max(initial=1e-9), np.full(len(scores), label))
    found = found[found.scores >= params.keep]
    return found[nms(found.boxes, found.scores, max_iou=0.2, max_cover=0.6)]


def _choose(candidates: Candidates, scores: Floats, keep: float, first: Ints) -> Ints:
    """Greedy suppression by masks, since the boxes of slanted neighbours overlap where masks do not."""
    good = np.argsort(-scores, kind="stable")[: np.sum(scores >= keep * scores.max(initial=0))]
    taken, rows, clashes = np.zeros(len(scores), bool), [], candidates.clashes
    for row in (*first, *good):
        if not taken[row]:
            rows.append(row)
            taken[clashes.indices[clashes.indptr[row] : clashes.indptr[row + 1]]] = True
    chosen = np.array(rows, np.int64)
    return chosen[
        nms(candidates.boxes[chosen], -np.arange(len(chosen), dtype=np.float32), 0.5, max_cover=0.75)
    ]


def _anchored(candidates: Candidates, scores: Floats) -> Ints:
    """For each anchor the mask that fits its box best, if any does, or the best that holds its point."""
    anchors, boxes = candidates.anchors, candidates.boxes
    if not len(boxes):
        return np.zeros(0, np.int64)
    holds = ((boxes[:, :2] <= anchors[:, None, :2]) & (anchors[:, None, :2] <= boxes[:, 2:])).all(2)
    overlaps, single = iou(anchors, boxes), holds & ~candidates.groups
    holds = np.where(single.any(1, keepdims=True), single, holds)
    fits = np.where(_sizes(anchors) > 0, overlaps * (overlaps > FITTING), holds * scores)
    return np.asarray(fits.argmax(1)[fits.max(1) > 0])


def _fit_prior(images: list[Candidates], scores: list[Floats]) -> ShapePrior:
    shapes, weights, anchored = [], [], []
    for each, own in zip(images, scores, strict=True):
        given = _anchored(each, own)
        rows = _choose(each, own, PRIOR_KEEP, given)
        rows = rows[each.whole[rows]]
        shapes.append(each.shapes[rows])
        weights.append(own[rows] / own.max(initial=1e-9))
        anchored.append(np.isin(rows, given))
    weight = np.concatenate(weights)
    weight[np.concatenate(anchored)] = max(1, weight.sum() * ANCHOR_SHARE)
    return ShapePrior(np.concatenate(shapes), weight)


def _margin(images: list[Candidates], default: float) -> float:
    """Anchor boxes show how loosely the user draws this class."""
    margins = [default] * MARGIN_VOTES
    for each in images:
        if len(each.boxes):
            drawn = each.anchors[_sizes(each.anchors)[:, 0] > 0]
            overlaps = iou(drawn, _grown(each.boxes, default))
            fitting = overlaps.max(1) > FITTING
            ratios = _sizes(drawn[fitting]) / _sizes(each.boxes[overlaps.argmax(1)[fitting]])
            margins += ((ratios[:, 0] - 1) / 2).tolist()
    return max(0, float(np.mean(margins)))


def _sizes(boxes: Floats) -> Floats:
    """[N, 1] the side of a square of the same area."""
    return np.sqrt(box_areas(boxes))[:, None]


def _grown(boxes: Floats, margin: float) -> Floats:
    return boxes + _sizes(boxes) * np.array([-margin, -margin, margin, margin], np.float32)
