"""Overlap and suppression of boxes."""

import numpy as np
from numba import njit

from boxless.core.records import Detections, Floats, Ints


def iou(a: Floats, b: Floats) -> Floats:
    """[A, B] intersection over union; 0 where a box has no area."""
    overlaps = np.empty((len(a), len(b)), np.float32)
    _fill_iou(_packed(a), _packed(b), overlaps)
    return overlaps


def nms(
    boxes: Floats,
    scores: Floats,
    max_iou: float,
    labels: Ints | None = None,
    max_cover: float = 1.0,
    limit: int | None = None,
) -> Ints:
    """The rows that greedy suppression keeps, best first; of equal scores the earlier row wins.

    A box is dropped if, with a kept box of its label, it has an IoU above `max_iou`
    or shares more than `max_cover` of the smaller one.
    """
    order = np.argsort(-scores, kind="stable")
    groups = np.zeros(len(order), np.int64) if labels is None else labels[order]
    most, kept = len(order) if limit is None else limit, np.zeros(len(order), bool)
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        kept[own[_suppress(_packed(boxes[order[own]]), float(max_iou), float(max_cover), most)]] = True
    return order[kept][:most]


def softened_scores(found: Detections, half_iou: float) -> Floats:
    """Soft-NMS (Bodla et al., 2017) by label, with a Gaussian that halves a score at `half_iou`."""
    scores = found.scores.astype(np.float32)
    for label in np.unique(found.labels):
        _soften(_packed(found.boxes), scores, np.flatnonzero(found.labels == label), max(half_iou, 1e-6))
    return scores


def voted_boxes(kept: Detections, found: Detections, least_iou: float) -> Floats:
    """For each kept box, the mean by score of the found ones of its label that overlap it by more."""
    boxes = _packed(kept.boxes).copy()
    for label in np.unique(kept.labels):
        voters, rows = found[found.labels == label], np.flatnonzero(kept.labels == label)
        voters = voters[np.argsort(voters.boxes[:, 0], kind="stable")]
        _vote(boxes, rows, _packed(voters.boxes), voters.scores.astype(np.float32), float(least_iou))
    return boxes


def _packed(boxes: Floats) -> Floats:
    """One layout for every caller, since Numba compiles anew for each that it meets."""
    return np.require(boxes, np.float32, ["C", "W"]).reshape(-1, 4)


@njit(cache=True, inline="always")
def area(boxes: Floats, row: int) -> float:
    return float(np.float64(boxes[row, 2] - boxes[row, 0]) * np.float64(boxes[row, 3] - boxes[row, 1]))


@njit(cache=True, inline="always")
def shared_area(a: Floats, i: int, b: Floats, j: int) -> float:
    width = np.float64(min(a[i, 2], b[j, 2]) - max(a[i, 0], b[j, 0]))
    height = np.float64(min(a[i, 3], b[j, 3]) - max(a[i, 1], b[j, 1]))
    return max(float(width), 0.0) * max(float(height), 0.0)


@njit(cache=True, inline="always")
def pair_iou(a: Floats, i: int, b: Floats, j: int) -> float:
    shared = shared_area(a, i, b, j)
    return shared / (area(a, i) + area(b, j) - shared) if shared > 0 else 0.0


@njit(cache=True, nogil=True, error_model="numpy")
def _fill_iou(a: Floats, b: Floats, overlaps: Floats) -> None:
    for i in range(len(a)):
        for j in range(len(b)):
            overlaps[i, j] = pair_iou(a, i, b, j)


@njit(cache=True, nogil=True, error_model="numpy")
def _suppress(boxes: Floats, max_iou: float, max_cover: float, limit: int) -> Ints:
    kept = np.empty(min(len(boxes), limit), np.int64)
    count = 0
    for row in range(len(boxes)):
        if count == limit:
            break
        for better in kept[:count]:
            shared = shared_area(boxes, row, boxes, better)
            if shared > 0 and (
                pair_iou(boxes, row, boxes, better) > max_iou
                or shared > max_cover * min(area(boxes, row), area(boxes, better))
            ):
                break
        else:
            kept[count] = row
            count += 1
    return kept[:count]


@njit(cache=True, nogil=True, error_model="numpy")
def _soften(boxes: Floats, scores: Floats, rows: Ints, half_iou: float) -> None:
    for done in range(len(rows)):
        best = done + scores[rows[done:]].argmax()
        rows[done], rows[best] = rows[best], rows[done]
        for row in rows[done + 1 :]:
            overlap = pair_iou(boxes, rows[done], boxes, row)
            if overlap > 0:
                scores[row] *= 0.5 ** ((overlap / half_iou) ** 2)


@njit(cache=True, nogil=True, error_model="numpy")
def _vote(boxes: Floats, rows: Ints, voters: Floats, scores: Floats, least_iou: float) -> None:
    """`voters` are in order of their left edges."""
    lefts = voters[:, 0]
    for row in rows:
        edges, total = np.zeros(4), 0.0
        left, top, right, bottom = boxes[row]
        reach = 1 / least_iou - 1  # in sides: a box that starts further off overlaps too little
        across, down = reach * (right - left), reach * (bottom - top)
        for voter in range(np.searchsorted(lefts, left - across), np.searchsorted(lefts, left + across)):
            if abs(voters[voter, 1] - top) < down and pair_iou(boxes, row, voters, voter) > least_iou:
                total += scores[voter]
                for edge in range(4):
                    edges[edge] += scores[voter] * np.float64(voters[voter, edge])
        if total > 0:
            for edge in range(4):
                boxes[row, edge] = edges[edge] / total
