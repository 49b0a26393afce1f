"""What seed mining needs to know about the segmenter's masks of one image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from scipy.sparse import csr_array

from boxless.core.records import Bools, Floats, Pixels
from boxless.models.prompts import windows_about

LEAST_SIDE = 4  # mask pixels
CUT_QUALITY = 0.25  # for a mask that runs out of its window, and so is only a piece


@dataclass(frozen=True)
class Masks:
    """M masks, measured in the cells of the feature map."""

    boxes: Floats  # [M, 4]
    shapes: Floats  # [M, 3] logs of size, elongation and fill of the tightest turned rectangle
    quality: Floats  # [M] the IoU that the segmenter predicts
    whole: Bools  # [M] clear of the window's edges
    cover: csr_array  # [M, h * w] the share of each cell that a mask covers


def find_masks(
    segmenters: Sequence[Callable[[Pixels, Floats], tuple[Floats, Floats]]],
    pixels: Pixels,
    points: Floats,
    size: tuple[int, int],
) -> Masks:
    """The largest piece of each mask at `points`, which are in cells on a map of `size`."""
    boxes, shapes, qualities, whole, cells, shares = [], [], [], [], [], []
    to_pixels = np.tile(np.divide(pixels.shape[1::-1], size), 2)
    for segment, (window, own) in product(segmenters, windows_about(points, size)):
        corner, side = window[:2], window[2:] - window[:2]
        x1, y1, x2, y2 = (window * to_pixels).round().astype(int)
        logits, ious = segment(pixels[y1:y2, x1:x2], ((own - corner) / side).astype(np.float32))
        to_cells, inner_edges = side / logits.shape[-1], window != (0, 0, *size)
        for mask, quality in zip(logits > 0, ious, strict=True):
            piece = _largest_piece(mask)
            x, y, width, height = cv2.boundingRect(piece)
            if min(width, height) < LEAST_SIDE:
                continue
            cut = np.array([x, y, len(piece) - x - width, len(piece) - y - height]) <= 1
            cover = cv2.resize(piece.astype(np.float32), side.tolist(), interpolation=cv2.INTER_AREA)
            rows, columns = np.nonzero(cover)
            boxes.append(np.array([x, y, x + width, y + height]) * np.tile(to_cells, 2) + np.tile(corner, 2))
            shapes.append(_shape(piece, to_cells.astype(np.float32)))
            qualities.append(quality * (CUT_QUALITY if (cut & inner_edges).any() else 1))
            whole.append(not cut.any())
            cells.append((rows + corner[1]) * size[0] + columns + corner[0])
            shares.append(cover[rows, columns])
    starts = np.cumsum([0, *map(len, cells)])
    entries = (
        np.concatenate([np.zeros(0, np.float32), *shares]),
        np.concatenate([np.zeros(0, int), *cells]),
        starts,
    )
    return Masks(
        np.array(boxes, np.float32).reshape(-1, 4),
        np.array(shapes, np.float32).reshape(-1, 3),
        np.array(qualities, np.float32),
        np.array(whole, bool),
        csr_array(entries, shape=(len(boxes), size[0] * size[1])),
    )


def _largest_piece(mask: Bools) -> Pixels:
    count, pieces, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    largest = 1 + statistics[1:, cv2.CC_STAT_AREA].argmax() if count > 1 else -1
    return np.asarray(pieces == largest).view(np.uint8)


def _shape(piece: Pixels, to_cells: Floats) -> Floats:
    """None of the three changes when an object turns, as aerial objects freely do."""
    inside = cv2.findNonZero(piece).reshape(-1, 2).astype(np.float32) * to_cells
    short, long = np.sort(cv2.minAreaRect(inside)[1]) + to_cells.mean()  # centres fall one pixel short
    return np.log(
        [np.sqrt(short * long), long / short, len(inside) * to_cells.prod() / (short * long)],
        dtype=np.float32,
    )
