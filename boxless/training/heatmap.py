"""The loss that fits the heatmap branch to tags, and the choice among several fits."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from boxless.core.params.seeds import HeatmapParams
from boxless.models.guide import guided, standard
from boxless.models.heatmap import HeatmapBranch, tag_logits

Mark = tuple[int, tuple[slice, slice]]  # an anchor's class, and the cells taken to be its object

FIRST_SHARE, SPARSE_SHARE, FADING_SHARE = 1 / 6, 0.4, 0.6  # of the steps
OBJECT_AREA, FRINGE_CELLS = 0.1, 8
CLEAR_GAIN = 0.2  # of merit. Fits that found the same thing differ by less, and changing would redo the masks


def heatmap_terms(
    heat: Tensor, tags: Tensor, guide: Tensor, params: HeatmapParams, progress: float, early_pull: float = 1
) -> dict[str, Tensor]:
    """For one image: its [C, h, w] heat, its [C] tags, and a guide for each class or one for all.

    The guide's pull fades from `early_pull` times its usual strength.
    """
    first, ranking = progress < FIRST_SHARE, heat.detach()
    if params.guidance:
        pull = params.guidance * float(np.interp(progress, (FIRST_SHARE, FADING_SHARE), (early_pull, 1)))
        led = guide if first else guided(ranking, guide, pull)
        ranking = torch.where(tags[:, None, None], led, ranking)
    logits = tag_logits(heat, params.first_top_k if first else params.top_k, ranking)
    terms = {
        "mil": functional.binary_cross_entropy_with_logits(logits, tags.float()),  # Eq. 1
        # Most of a tagged image is background. A class that is in every image has no other negatives.
        "background": torch.mean(functional.softplus(heat.mean(dim=(1, 2))) * tags),
    }
    if progress < SPARSE_SHARE:
        # Trees may come only in the images with cars, but they fill more of them. So until a class has
        # found its objects, the cells just inside its hottest tenth count against it.
        hottest = heat.flatten(1).topk(max(1, int(OBJECT_AREA * heat[0].numel()))).values
        fringe = hottest[:, -max(1, min(FRINGE_CELLS, hottest.shape[1] // 8)) :].mean(1)
        terms["background"] = terms["background"] + torch.mean(functional.softplus(fringe) * tags)
    return terms


@torch.no_grad()
def class_merits(images: Iterable[tuple[Tensor, Tensor, Tensor]], params: HeatmapParams) -> Tensor:
    """[T, C] for T fits: high where tags fit and the hottest cells stand out.

    Each image gives its [T, C, h, w] heat, its [C] tags and its [1, h, w] guide.
    """
    sums, count = torch.zeros(()), 0  # no list: small tensors kept among freed maps fragment the heap
    for heat, tags, guide in images:
        logits = tag_logits(heat, params.top_k)
        tagged = tags.float().expand_as(logits)
        standing = tag_logits(guide.expand_as(heat), params.top_k, ranking=heat) * tagged
        loss = functional.binary_cross_entropy_with_logits(logits, tagged, reduction="none")
        sums, count = sums + torch.stack([standing, tagged, loss]), count + 1
    standing, tagged, loss = sums / count
    return torch.sub(standing / tagged, loss.log())


@torch.no_grad()
def anchor_merits(images: Iterable[tuple[Tensor, Sequence[Mark]]]) -> Tensor:
    """[T, C]: by how many deviations a class's anchors are hotter than their images; 0 with none.

    Each image gives its [T, C, h, w] heat and its anchors. A fit that lights the whole river lights the
    bridge too, but by little.
    """
    sums = torch.zeros(())
    for heat, marks in images:
        heat, own = standard(heat), heat.new_zeros(2, *heat.shape[:2])
        for label, (rows, columns) in marks:
            own[0, :, label] += heat[:, label, rows, columns].mean((1, 2))
            own[1, :, label] += 1
        sums = sums + own
    return sums[0] / sums[1].clamp(min=1)


@torch.no_grad()
def best_by_class(branches: Sequence[HeatmapBranch], merits: Tensor) -> HeatmapBranch:
    """The first branch, with a class's row taken from another where that has clearly more merit."""
    for label, best in enumerate(torch.cat([merits[:1] + CLEAR_GAIN, merits[1:]]).argmax(0).tolist()):
        branches[0].weight[label] = branches[best].weight[label]
        branches[0].bias[label] = branches[best].bias[label]
    return branches[0]
