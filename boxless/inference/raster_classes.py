"""Classes for whole images, or for the cells of a grid over a large raster."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice

import numpy as np

from boxless.core.progress import track
from boxless.core.records import Detections, Floats, Pixels
from boxless.data.model_folder import ModelCard
from boxless.data.rasters import open_raster
from boxless.inference.inputs import Input, read_whole
from boxless.inference.windows import Box, cell_windows, read_windows

Classify = Callable[[list[Pixels]], Floats]

BATCH = 16
LARGEST_WHOLE = 2048  # a classifier shrinks what it is given, so a larger image need not be read in full
MIN_DATA_SHARE = 0.5  # of a cell


def cell_side(image: Input, card: ModelCard, grid: bool | None) -> int | None:
    """The ground of one training image in this image's pixels, or None to label the image whole."""
    side = max(image.frame.width, image.frame.height) * image.scale
    if grid is None:
        grid = image.frame.is_placed and side >= 2 * card.tile and side > card.largest_side
    return max(1, round(card.tile / image.scale)) if grid else None


def classify_images(
    images: Sequence[Input], classify: Classify, card: ModelCard, grid: bool | None, top: int
) -> Iterator[Detections]:
    """For each image, the `top` classes of each of its cells. Batches run across the images."""
    cells = ((index, *cell) for index, image in enumerate(images) for cell in _cells(image, card, grid))
    done, parts = 0, list[Detections]()
    while batch := list(islice(cells, BATCH)):
        for (index, box, _), scores in zip(batch, classify([cell[2] for cell in batch]), strict=True):
            for _ in range(index - done):
                yield Detections.join(parts)
                done, parts = done + 1, []
            labels = np.argsort(-scores, kind="stable")[:top]
            parts.append(Detections(np.array([box] * len(labels), np.float32), scores[labels], labels))
    for _ in range(len(images) - done):
        yield Detections.join(parts)
        parts = []


def _cells(image: Input, card: ModelCard, grid: bool | None) -> Iterator[tuple[Box, Pixels]]:
    width, height, side = image.frame.width, image.frame.height, cell_side(image, card, grid)
    if side is None:
        yield (0, 0, width, height), read_whole(image, max(LARGEST_WHOLE, card.largest_side))
        return
    windows = cell_windows(width, height, side)
    with (
        open_raster(image.source, image.radiometry) as raster,
        closing(read_windows(raster, windows, image.scale)) as cells,
    ):
        for window, pixels, valid in track(cells, image.name, len(windows)):
            x1, y1, x2, y2 = window.core  # the bottom right of what was read
            core = valid[-math.ceil((y2 - y1) * image.scale) :, -math.ceil((x2 - x1) * image.scale) :]
            if core.mean() >= MIN_DATA_SHARE:
                yield window.core, pixels
