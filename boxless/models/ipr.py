"""Informative proposal reconstruction: cluster similar proposals, then cut new ones from a map.

The device compares candidates with all proposals in one product. The result comes to the host once
a bag, where the sequential part of SPC and the contours take microseconds. Boxes are in cells.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from boxless.core.params.paper import IprParams
from boxless.core.records import Bools, Floats, Ints
from boxless.models.overlap import TINY, distance_iou


@dataclass(frozen=True)
class Clusters:
    """J clusters over a bag's R proposals. Within one class no proposal is in two."""

    centres: Ints  # [J] proposal rows
    tags: Ints  # [J] which of the scored classes each belongs to
    members: Bools  # [J, R], the centre included
    similarity: Floats  # [J, R] to the centre

    def __len__(self) -> int:
        return len(self.centres)


def similarity(
    features_a: Tensor, boxes_a: Tensor, features_b: Tensor, boxes_b: Tensor, params: IprParams
) -> Tensor:
    """Eq. 8 to 11: [..., A, B] from features [..., A, D] and [..., B, D] and their boxes."""
    spatial = distance_iou(boxes_a[..., None, :], boxes_b[..., None, :, :])
    if not params.feature_term:
        return spatial
    length_a, length_b = (torch.linalg.vector_norm(side, dim=-1).float() for side in (features_a, features_b))
    lengths = length_a[..., None] * length_b[..., None, :]
    cosine: Tensor = (features_a @ features_b.mT) / lengths.clamp(min=TINY)
    return cosine.add(spatial, alpha=params.beta) if params.spatial_term else cosine


@torch.no_grad()
def find_clusters(features: Tensor, boxes: Tensor, scores: Tensor, params: IprParams) -> Clusters:
    """SPC (Algorithm 1), from `features` [R, D] and the tagged classes' `scores` [R, K]."""
    best, rows = scores.T.topk(min(params.candidates, len(boxes)))  # [K, M]
    similar = similarity(features[rows], boxes[rows], features, boxes, params)
    packed = torch.cat([best[..., None], rows[..., None], similar], dim=2).cpu().numpy()
    return _grow_clusters(packed[..., 0], packed[..., 1].astype(np.int64), packed[..., 2:], params)


def _grow_clusters(scores: Floats, rows: Ints, similar: Floats, params: IprParams) -> Clusters:
    places, members = [], []
    for tag in range(len(rows)):
        free = np.ones(similar.shape[2], bool)
        eligible = scores[tag] >= params.psi
        for _ in range(params.max_clusters):
            eligible &= free[rows[tag]]
            rank = eligible.argmax()  # candidates are in falling order
            if not eligible[rank]:
                break
            joined = free & (similar[tag, rank] > params.tau)
            joined[rows[tag, rank]] = True
            free &= ~joined
            places.append((tag, rank))
            members.append(joined)
    tags, ranks = np.array(places, np.int64).reshape(-1, 2).T
    table = np.array(members, bool).reshape(-1, similar.shape[2])
    return Clusters(rows[tags, ranks], tags, table, similar[tags, ranks])


def rebuild_proposals(
    clusters: Clusters, boxes: Floats, saliency: Floats, min_side: float, upsample: int = 1
) -> Floats:
    """B_new: the distinct boxes round what Otsu's threshold keeps in each cluster's rectangle.

    `saliency` is [K, h, w], one map for each scored class.
    """
    maps = [cv2.resize(plane, None, fx=upsample, fy=upsample) for plane in saliency]
    found = set()
    for tag, members in zip(clusters.tags, clusters.members, strict=True):
        inside = boxes[members] * upsample
        left, top = (max(0, int(edge)) for edge in inside[:, :2].min(axis=0))
        right, bottom = (int(edge) for edge in np.ceil(inside[:, 2:].max(axis=0)))
        for x, y, width, height in _bright_parts(maps[tag][top:bottom, left:right]):
            if min(width, height) >= min_side * upsample:
                found.add((left + x, top + y, left + x + width, top + y + height))
    return np.array(sorted(found), np.float32).reshape(-1, 4) / np.float32(upsample)


def _bright_parts(area: cv2.typing.MatLike) -> list[cv2.typing.Rect]:
    if not area.size:
        return []
    levels = cv2.normalize(area, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    _, bright = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)
    contours, _ = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [cv2.boundingRect(contour) for contour in contours]
