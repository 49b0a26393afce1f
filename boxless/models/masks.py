"""What seed mining needs to know about the segmenter's masks of one image."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import csr_array

from boxless.core.records import Bools, Floats, Ints, Pixels
from boxless.kernels.geometry import Size
from boxless.models.prompts import windows_about

Segment = Callable[[Pixels, Floats], tuple[Floats, Floats]]

LEAST_SIDE = 4  # mask pixels
WIDER = 2  # the side of the second window over that of the first
CUT_QUALITY = 0.25  # for a mask that runs out of the second too


@dataclass(frozen=True)
class Masks:
    """M masks, measured in the cells of the feature map."""

    boxes: Floats  # [M, 4]
    shapes: Floats  # [M, 3] logs of size, elongation and fill of the tightest turned rectangle
    quality: Floats  # [M] the IoU that the segmenter predicts
    whole: Bools  # [M] clear of the window's edges
    cover: csr_array  # [M, h * w] the share of each cell that a mask covers


class _Mask(NamedTuple):
    point: tuple[float, ...]
    window: Ints
    box: Floats
    shape: Floats
    quality: float
    whole: bool
    cut: bool  # it runs out of its window into the rest of the image, and so is only a piece
    cells: Ints
    shares: Floats


def find_masks(segmenters: Sequence[Segment], pixels: Pixels, points: Floats, size: Size) -> Masks:
    """The largest piece of each mask at `points`, which are in cells on a map of `size`."""
    found = [mask for segment in segmenters for mask in _masks_at(points, segment, pixels, size)]
    entries = (
        np.concatenate([np.zeros(0, np.float32), *(mask.shares for mask in found)]),
        np.concatenate([np.zeros(0, int), *(mask.cells for mask in found)]),
        np.cumsum([0, *(len(mask.cells) for mask in found)]),
    )
    return Masks(
        np.array([mask.box for mask in found], np.float32).reshape(-1, 4),
        np.array([mask.shape for mask in found], np.float32).reshape(-1, 3),
        np.array([mask.quality * (CUT_QUALITY if mask.cut else 1) for mask in found], np.float32),
        np.array([mask.whole for mask in found], bool),
        csr_array(entries, shape=(len(found), size[0] * size[1])),
    )


def _masks_at(points: Floats, segment: Segment, pixels: Pixels, size: Size) -> list[_Mask]:
    """A mask that runs out of its window is sought again in a wider one, or a large object comes in parts."""
    close = list(_masks_in(windows_about(points, size), segment, pixels, size))
    again = {mask.point: mask.window for mask in close if mask.cut}
    wide = _masks_in(windows_about(np.array(list(again), np.float32), size, WIDER), segment, pixels, size)
    new = [mask for mask in wide if _reaches_edge(mask.box, again[mask.point])]  # the rest would vote twice
    return [mask for mask in close if not mask.cut] + new


def _masks_in(
    windows: Iterable[tuple[Ints, Floats]], segment: Segment, pixels: Pixels, size: Size
) -> Iterator[_Mask]:
    to_pixels = np.tile(np.divide(pixels.shape[1::-1], size), 2)
    for window, own in windows:
        corner, side = window[:2], window[2:] - window[:2]
        x1, y1, x2, y2 = (window * to_pixels).round().astype(int)
        logits, ious = segment(pixels[y1:y2, x1:x2], ((own - corner) / side).astype(np.float32))
        to_cells, inner_edges = side / logits.shape[-1], window != (0, 0, *size)
        points = own.repeat(len(ious) // len(own), axis=0)
        for point, mask, quality in zip(points, logits > 0, ious, strict=True):
            piece = _largest_piece(mask)
            x, y, width, height = cv2.boundingRect(piece)
            if min(width, height) < LEAST_SIDE:
                continue
            at_edge = np.array([x, y, len(piece) - x - width, len(piece) - y - height]) <= 1
            cover = cv2.resize(piece.astype(np.float32), side.tolist(), interpolation=cv2.INTER_AREA)
            rows, columns = np.nonzero(cover)
            yield _Mask(
                tuple(point),
                window,
                box=np.array([x, y, x + width, y + height]) * np.tile(to_cells, 2) + np.tile(corner, 2),
                shape=_shape(piece, to_cells.astype(np.float32)),
                quality=quality,
                whole=not at_edge.any(),
                cut=bool((at_edge & inner_edges).any()),
                cells=(rows + corner[1]) * size[0] + columns + corner[0],
                shares=np.asarray(cover[rows, columns], np.float32),
            )


def _reaches_edge(box: Floats, window: Ints) -> bool:
    return bool((box[:2] < window[:2] + 1).any() or (box[2:] > window[2:] - 1).any())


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
