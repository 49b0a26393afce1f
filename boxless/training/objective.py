"""The detector's loss over a batch of bags."""

import numpy as np
import torch
from torch.nn import functional

from boxless.models.detector import Detector
from boxless.models.heads import edge_scales
from boxless.training.bags import Bag
from boxless.training.log import Step
from boxless.training.sampling import Targets


def detection_loss(detector: Detector, batch: list[tuple[Bag, Targets]], device: torch.device) -> Step:
    boxes, labels, goals = (
        torch.from_numpy(np.concatenate(parts)).to(device)
        for parts in zip(*((each.boxes, each.labels, each.goals) for _, each in batch), strict=True)
    )
    pooled = [
        detector.pool(detector.table(bag.features.to(device)), own)
        for (bag, _), own in zip(batch, boxes.chunk(len(batch)), strict=True)
    ]
    outputs = detector.heads(torch.cat(pooled))
    foreground = labels < outputs.logits.shape[1] - 1
    errors = functional.smooth_l1_loss(
        outputs.offsets, (goals - boxes) / edge_scales(boxes), beta=0.1, reduction="none"
    )
    terms = {
        "refine": functional.cross_entropy(outputs.logits, labels),
        "regress": (errors.sum(1) * foreground).sum() / foreground.sum().clamp(min=1),
    }
    return Step(terms, {"labels": sum(len(bag.labels) for bag, _ in batch)}, [bag.image for bag, _ in batch])
