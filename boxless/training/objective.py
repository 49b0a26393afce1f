"""The detector's loss over a batch of bags: Eq. 6 and 7 of the detection paper, term by term."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from boxless.core.records import Detections
from boxless.models import losses
from boxless.models.detector import BoxOutputs, Detector, Maps
from boxless.models.heads import edge_scales
from boxless.models.ipr import Clusters, similarity
from boxless.models.miners import MINERS, all_background, assign
from boxless.models.pbcl import Samples, contrastive_loss, draw_samples
from boxless.training.bags import Bag
from boxless.training.log import Step
from boxless.training.sampling import match_labels

Terms = dict[str, Tensor]


@dataclass(frozen=True)
class Scored:
    """A bag after the heads."""

    bag: Bag
    maps: Maps
    boxes: Tensor
    outputs: BoxOutputs


def detection_loss(
    detector: Detector, bags: Sequence[Bag], rng: np.random.Generator, device: torch.device
) -> Step:
    params = detector.params
    maps = [detector.read(bag.inputs.to(device, non_blocking=True)) for bag in bags]
    terms, scored = _bag_terms(detector, bags, maps)
    counts = Counter(labels=sum(len(bag.labels) for bag in bags))
    tagged = [each for each in scored if each.bag.tags.any() and (params.ipr.enabled or params.pbcl.enabled)]
    contrasts, new_bags, new_maps = [], [], []
    for each in tagged:
        classes = _beside(each.boxes, np.flatnonzero(each.bag.tags))
        with torch.no_grad():
            scores = detector.mil_scores(each.maps, each.boxes, each.outputs.streams)
        clusters = detector.cluster(each.boxes, each.outputs.embeddings, scores, classes)
        counts["clusters"] += len(clusters)
        if params.ipr.enabled:
            rebuilt = detector.rebuild(each.maps, each.bag.proposals, clusters, classes)
            counts["rebuilt"] += len(rebuilt)
            if len(rebuilt):  # Eq. 15 covers the original proposals only
                labels = each.bag.labels if params.model.miner == "seeds" else Detections.empty()
                new_bags.append(replace(each.bag, proposals=rebuilt, labels=labels))
                new_maps.append(each.maps)
        if params.pbcl.enabled:
            samples = draw_samples(clusters, params.pbcl, rng)
            counts["pairs"] += len(samples)
            if len(samples):
                contrasts.append({"contrast": contrast_term(detector, each, clusters, samples)})
    terms |= _total(contrasts, params.pbcl.weight / len(bags))
    if new_bags:  # Eq. 3 and 4
        weight = params.ipr.epsilon * len(new_bags) / len(bags)
        new_terms, _ = _bag_terms(detector, new_bags, new_maps)
        terms |= {f"{name}_rebuilt": term for name, term in _total([new_terms], weight).items()}
    return Step(terms, dict(counts), [bag.image for bag in bags])


def _bag_terms(detector: Detector, bags: Sequence[Bag], maps: list[Maps]) -> tuple[Terms, list[Scored]]:
    """The mean losses of these bags' proposals."""
    boxes = [_beside(maps[0].table, bag.proposals) for bag in bags]
    outputs: BoxOutputs = detector(maps, boxes)
    parts = [outputs]
    if len(bags) > 1:
        columns = (column.split([len(own) for own in boxes]) for column in outputs)
        parts = [BoxOutputs(*part) for part in zip(*columns, strict=True)]
    scored = list(map(Scored, bags, maps, boxes, parts, strict=True))
    if detector.params.model.miner == "seeds":
        return _seed_terms(bags, torch.cat(boxes), outputs), scored
    return _total([_mined_terms(detector, each) for each in scored], 1 / len(bags)), scored


def _seed_terms(bags: Sequence[Bag], boxes: Tensor, outputs: BoxOutputs) -> Terms:
    """Seeds and pseudo-labels stand in for annotated boxes, as in Fast R-CNN."""
    labels, goals = (
        _beside(boxes, np.concatenate(parts)) for parts in zip(*map(match_labels, bags), strict=True)
    )
    foreground = labels < len(bags[0].tags)
    errors = functional.smooth_l1_loss(
        outputs.offsets, (goals - boxes) / edge_scales(boxes), beta=0.1, reduction="none"
    )
    for_each_head = labels[:, None].expand(outputs.logits.shape[:2])
    return {
        "refine": functional.cross_entropy(outputs.logits.flatten(0, 1), for_each_head.flatten()),
        "regress": (errors.sum(1) * foreground).sum() / foreground.sum().clamp(min=1),
    }


def _mined_terms(detector: Detector, scored: Scored) -> Terms:
    """Eq. 1, 2 and 16 for one bag."""
    model, bag, boxes = detector.params.model, scored.bag, scored.boxes
    scores = detector.mil_scores(scored.maps, boxes, scored.outputs.streams)
    terms = {} if detector.heatmap else {"mil": losses.mil_loss(scores, _beside(boxes, bag.tags))}
    log_probs = scored.outputs.logits.transpose(0, 1).log_softmax(dim=2)  # [T, R, C + 1]
    with torch.no_grad():
        teachers = torch.cat([scores[None], log_probs[:-1, :, :-1].exp()])
        if bag.tags.any():
            seeds = MINERS[model.miner](boxes, teachers, _beside(boxes, np.flatnonzero(bag.tags)))
            targets = assign(boxes, seeds, len(bag.tags), model.ignore_iou)
        else:
            targets = all_background(teachers)
    if not model.refinements:  # WSDDN alone has no other scores for pseudo-labels to supervise
        log_probs = scores[None].clamp(min=losses.EDGE).log()
    else:
        heads = (losses.pcl_loss if model.miner == "pcl" else losses.oicr_loss)(log_probs, targets)
        terms["refine"] = heads.sum().add(heads[0], alpha=model.first_head_weight - 1)
    if len(bag.labels):
        pseudo_boxes, confidences, labels = (_beside(boxes, each) for each in vars(bag.labels).values())
        nearest, confidences = losses.pseudo_label_targets(boxes, pseudo_boxes, confidences)
        pseudo = losses.pseudo_label_loss(log_probs, labels[nearest], confidences, targets.weights)
        terms["pseudo"] = model.omega * pseudo
    return terms


def contrast_term(detector: Detector, scored: Scored, clusters: Clusters, samples: Samples) -> Tensor:
    """Eq. 5 for one bag."""
    rows = _beside(scored.boxes, np.hstack([samples.centres[:, None], samples.others]))
    features = scored.outputs.embeddings.index_select(0, rows.flatten()).unflatten(0, rows.shape)
    (centres, others), boxes = features.tensor_split([1], dim=1), scored.boxes[rows]
    similar = similarity(centres, boxes[:, :1], others, boxes[:, 1:], detector.params.ipr)[:, 0]
    return contrastive_loss(similar, _beside(rows, samples.used), len(clusters), detector.params.pbcl.kappa)


def _total(parts: list[Terms], weight: float) -> Terms:
    totals: Terms = {}
    for part in parts:
        for name, term in part.items():
            totals[name] = totals[name] + term if name in totals else term
    return totals if weight == 1 else {name: weight * total for name, total in totals.items()}


def _beside(other: Tensor, values: NDArray[np.generic]) -> Tensor:
    """On the device of `other`, without waiting for the work that is queued there."""
    return torch.from_numpy(values).to(other.device, non_blocking=True)
