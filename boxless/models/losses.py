"""The losses of one bag. `log_probs` is [T, R, C + 1]: the refinement heads' log-softmax, in float32."""

import torch
from torch import Tensor

from boxless.models.miners import FOREGROUND_IOU, Targets
from boxless.models.overlap import iou

EDGE = 1e-6


def mil_loss(scores: Tensor, tags: Tensor) -> Tensor:
    """Eq. 1, from the MIL branch's `scores` [R, C] and `tags` [C] of 0 and 1."""
    image = scores.sum(dim=0).clamp(EDGE, 1 - EDGE)
    # Written out because torch's own version aborts on a NaN, which the trainer should name instead.
    return -torch.where(tags > 0, image, 1 - image).log().sum()


def oicr_loss(log_probs: Tensor, targets: Targets) -> Tensor:
    """Eq. 2 for each head: [T]."""
    return _weighted_entropy(log_probs, targets.labels, targets.weights * ~targets.ignored)


def pcl_loss(log_probs: Tensor, targets: Targets) -> Tensor:
    """As Eq. 2, but every member of a seed's cluster takes the cluster's mean probability: [T]."""
    own = log_probs.gather(2, targets.labels[..., None])[..., 0]
    foreground = targets.labels < log_probs.shape[2] - 1
    empty = own.new_zeros(len(own), targets.seed_count)
    sums = empty.scatter_add(1, targets.nearest, own.exp() * foreground)
    counts = empty.scatter_add(1, targets.nearest, foreground.float())
    pooled = (sums / counts.clamp(min=1)).clamp(min=EDGE).log().gather(1, targets.nearest)
    return -(targets.weights * ~targets.ignored * torch.where(foreground, pooled, own)).mean(dim=1)


def pseudo_label_targets(boxes: Tensor, pseudo_boxes: Tensor, confidences: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 14: each proposal's best-overlapping pseudo-box, and its confidence, or 0 below IoU 0.5."""
    overlap, nearest = iou(boxes[:, None], pseudo_boxes).max(dim=1)
    return nearest, confidences[nearest] * (overlap >= FOREGROUND_IOU)


def pseudo_label_loss(log_probs: Tensor, labels: Tensor, confidences: Tensor, weights: Tensor) -> Tensor:
    """Eq. 15 and 16, from Eq. 14's `labels` and `confidences` [R] and Eq. 2's `weights` [T, R]."""
    return _weighted_entropy(log_probs, labels.expand_as(weights), weights * confidences).sum()


def _weighted_entropy(log_probs: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    return -(weights * log_probs.gather(2, labels[..., None])[..., 0]).mean(dim=1)
