"""Selective search (Uijlings et al., 2013): boxes that may hold objects, best first."""

from collections.abc import Iterator
from concurrent.futures import Executor
from itertools import chain, pairwise, product
from math import ceil

import cv2
import numpy as np

from boxless.core.params.proposals import ProposalParams
from boxless.core.records import Floats, Pixels
from boxless.kernels.grouping import Corners, describe, group
from boxless.kernels.segmentation import segment

COLOUR_SPACES = (cv2.COLOR_RGB2HSV, cv2.COLOR_RGB2Lab)
BLUR_SIGMA = 0.8
BLOCK = 1024  # the longest side that is searched whole; it bounds the working memory
MARGIN = 64  # how far a block of a larger image reaches into its neighbours


def selective_search(pixels: Pixels, params: ProposalParams, pool: Executor | None = None) -> Floats:
    """[R, 4] distinct boxes, the same on every run. The whole image is always the first.

    The kernels release the GIL, so images can be searched on several threads. For a lone image,
    `pool` takes the colour spaces.
    """
    height, width = pixels.shape[:2]
    boxes, depths = (
        np.concatenate(parts) for parts in zip(*_search_pyramid(pixels, params, pool), strict=True)
    )
    wide_enough = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= params.min_side
    boxes, depths = boxes[wide_enough], depths[wide_enough]
    # The paper's ranking: the place in its hierarchy, from the top, times a random number.
    ranks = depths * np.random.default_rng(params.seed).random(len(depths))
    boxes = np.concatenate(
        [[[0, 0, width, height]], boxes[np.argsort(ranks, kind="stable")]], dtype=np.float32
    )
    _, firsts = np.unique(boxes.view("V16"), return_index=True)
    return boxes[np.sort(firsts)[: params.max_count]]


def _search_pyramid(
    pixels: Pixels, params: ProposalParams, pool: Executor | None
) -> Iterator[tuple[Floats, Floats]]:
    """Boxes and their depths. What is too large for the blocks' margins is found at half the size."""
    height, width = pixels.shape[:2]
    least = 0
    while True:
        rows, columns = pixels.shape[:2]
        zoom = np.array([width / columns, height / rows] * 2)
        for (top, bottom), (left, right) in product(_cores(rows), _cores(columns)):
            x1, y1 = max(left - MARGIN, 0), max(top - MARGIN, 0)
            x2, y2 = min(right + MARGIN, columns), min(bottom + MARGIN, rows)
            boxes, depths = _search_block(pixels[y1:y2, x1:x2], params, pool)
            window = np.array([x1, y1, x2, y2])
            boxes = boxes + window[[0, 1, 0, 1]]
            cut = ((boxes == window) & (window != (0, 0, columns, rows))).any(axis=1)
            centres = (boxes[:, :2] + boxes[:, 2:]) / 2
            owned = ((centres >= (left, top)) & (centres < (right, bottom))).all(axis=1)
            keep = owned & ~cut & ((boxes[:, 2:] - boxes[:, :2]).max(axis=1) >= least)
            yield np.rint(boxes[keep] * zoom).astype(np.float32), depths[keep]
        if max(rows, columns) <= BLOCK:
            return
        half = (ceil(columns / 2), ceil(rows / 2))
        pixels = np.asarray(cv2.resize(pixels, half, interpolation=cv2.INTER_AREA), np.uint8)
        least = MARGIN // 2


def _cores(side: int) -> list[tuple[int, int]]:
    """Equal spans that are no longer than BLOCK with their margins."""
    count = 1 if side <= BLOCK else ceil(side / (BLOCK - 2 * MARGIN))
    return list(pairwise(side * part // count for part in range(count + 1)))


def _search_block(pixels: Pixels, params: ProposalParams, pool: Executor | None) -> tuple[Floats, Floats]:
    def search(space: int) -> list[Corners]:
        planes = cv2.cvtColor(pixels, space).transpose(2, 0, 1).astype(np.float32, order="C")
        for plane in planes:
            cv2.GaussianBlur(plane, (5, 5), BLUR_SIGMA, dst=plane)
        described = (
            describe(planes, each) for each in segment(planes, params.thresholds, params.min_segment)
        )
        return [group(regions, by_colour) for regions in described for by_colour in (True, False)]

    hierarchies = list(chain.from_iterable((pool.map if pool else map)(search, COLOUR_SPACES)))
    depths = [np.arange(len(boxes), 0, -1) for boxes in hierarchies]
    return np.concatenate(hierarchies, dtype=np.float32), np.concatenate(depths, dtype=np.float32)
