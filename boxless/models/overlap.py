"""Overlap of boxes on the device. Both functions broadcast: [A, 1, 4] with [B, 4] gives [A, B]."""

import torch
from torch import Tensor

TINY = 1e-9


def iou(a: Tensor, b: Tensor) -> Tensor:
    sides = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])
    shared = _product(sides.clamp_(min=0))
    union = _product(a[..., 2:] - a[..., :2]) + _product(b[..., 2:] - b[..., :2]) - shared
    return shared / union.clamp_(min=TINY)


def distance_iou(a: Tensor, b: Tensor) -> Tensor:
    """Eq. 9 and 10: IoU less the centres' squared distance over the enclosing box's squared diagonal."""
    between = ((a[..., :2] + a[..., 2:]) - (b[..., :2] + b[..., 2:])) / 2
    diagonal = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    return iou(a, b) - between.square().sum(-1) / diagonal.square().sum(-1).clamp_(min=TINY)


def _product(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]
