"""Gradient-free mining: which proposals each refinement head takes as objects.

All T heads are mined at once. Head t learns from the scores of head t - 1, and the first from the
MIL branch. K is the image's number of tags and S its number of seeds.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from boxless.models.overlap import iou

FOREGROUND_IOU = 0.5
PCL_CANDIDATES = 200  # bounds the graph, which is quadratic
PCL_LINK_IOU = 0.4
PCL_CENTRES = 5
K_MEANS_ROUNDS = 10


@dataclass(frozen=True)
class Seeds:
    boxes: Tensor  # [T, S, 4]; an unused place holds an empty box, which overlaps nothing
    scores: Tensor  # [T, S]
    labels: Tensor  # [S]


@dataclass(frozen=True)
class Targets:
    labels: Tensor  # [T, R], C for background
    weights: Tensor  # [T, R], Eq. 2's w
    nearest: Tensor  # [T, R], the best-overlapping seed
    ignored: Tensor  # [T, R], too far from every seed to count as background
    seed_count: int


def mine_oicr(boxes: Tensor, scores: Tensor, tagged: Tensor) -> Seeds:
    """The top proposal of each class in `tagged` [K], by `scores` [T, R, C]."""
    best, rows = scores.index_select(2, tagged).max(dim=1)
    return Seeds(boxes[rows], best, tagged)


def mine_pcl(boxes: Tensor, scores: Tensor, tagged: Tensor) -> Seeds:
    """Up to five well-connected centres per class, among its highest of three groups of scores."""
    by_class = scores.index_select(2, tagged).mT  # [T, K, R]
    best, rows = by_class.topk(min(PCL_CANDIDATES, len(boxes)))
    free = best >= _top_group_floor(by_class)
    candidates = boxes[rows]  # [T, K, M, 4]
    linked = iou(candidates[..., None, :], candidates[..., None, :, :]) > PCL_LINK_IOU
    centres, confidences = [], []
    for _ in range(PCL_CENTRES):
        degrees = (linked & free[..., None, :]).sum(-1) * free
        centre = degrees.argmax(-1)[..., None, None]  # a tie goes to the higher score
        members = linked.take_along_dim(centre, dim=2)[:, :, 0] & free
        centres.append(candidates.take_along_dim(centre, dim=2)[:, :, 0] * members.any(-1, keepdim=True))
        confidences.append((best * members).amax(-1))
        free = free & ~members
    return Seeds(torch.cat(centres, dim=1), torch.cat(confidences, dim=1), tagged.repeat(PCL_CENTRES))


def _top_group_floor(values: Tensor) -> Tensor:
    """Where the highest of three k-means groups starts, along the last axis."""
    low, high = values.aminmax(dim=-1, keepdim=True)
    means = torch.cat([low, (low + high) / 2, high], dim=-1)
    for _ in range(K_MEANS_ROUNDS):
        groups = torch.searchsorted((means[..., 1:] + means[..., :-1]) / 2, values.contiguous())
        inside = groups[..., None, :] == torch.arange(3, device=values.device)[:, None]
        counts = inside.sum(-1)
        means = torch.where(counts > 0, (inside * values[..., None, :]).sum(-1) / counts, means)
    return means[..., 1:].mean(-1, keepdim=True).minimum(high)


def assign(boxes: Tensor, seeds: Seeds, background: int, ignore_iou: float) -> Targets:
    """Each proposal takes its nearest seed's score as weight, and its class from an IoU of 0.5."""
    overlap, nearest = iou(boxes[:, None], seeds.boxes[:, None]).max(dim=2)
    labels = torch.where(overlap >= FOREGROUND_IOU, seeds.labels[nearest], background)
    return Targets(labels, seeds.scores.gather(1, nearest), nearest, overlap < ignore_iou, len(seeds.labels))


def all_background(scores: Tensor) -> Targets:
    """For an image with no tag. Its best score stands in for a seed's: at 1 it would drown the others."""
    weights = scores.amax(dim=(1, 2))[:, None].expand(scores.shape[:2])
    zeros = torch.zeros_like(weights, dtype=torch.int64)
    return Targets(zeros + scores.shape[2], weights, zeros, zeros.bool(), 1)


MINERS = {"oicr": mine_oicr, "pcl": mine_pcl}
