"""Detection on a raster of any size, in blocks that the detector takes whole."""

from collections.abc import Callable, Iterator
from contextlib import closing

import cv2
import numpy as np

from boxless.core.progress import track
from boxless.core.records import Bools, Detections, Pixels
from boxless.data.rasters import Raster
from boxless.inference.seams import join_windows
from boxless.inference.windows import Box, Window, overlapping_windows, read_windows

Detect = Callable[[Pixels], Detections]

# In pixels of the training images.
OVERLAP = 256  # an object up to this long is whole in some block; a longer one is joined from its pieces
EDGE_MARGIN = 8  # how far short of a block's edge the box of a cut object may stop

# In the pixels that the detector is given.
NODATA_GAP = 128  # islands of data at least this far apart are searched separately
NODATA_MARGIN = 32  # kept around each, so that none is too small for the network

MIN_DATA_SHARE = 0.1  # of a box. Low, since saturated roofs count as nodata where its value is 255


def detect_raster(
    raster: Raster,
    detect: Detect,
    block: int,
    *,
    scale: float = 1,
    zoom: float = 1,
    resizes: bool = False,
    name: str = "raster",
) -> Detections:
    """Boxes in the raster's pixels, best first.

    `scale` brings the raster to the training images' resolution, in which `block` is measured;
    `zoom` is the enlargement that training applied to those. A detector that `resizes` what it is
    given gets full blocks only, since it would see a smaller one at another ground scale.
    """
    side = max(2, int(block / scale))
    overlap = min(round(OVERLAP / scale), side // 4)
    windows = overlapping_windows(raster.width, raster.height, side, overlap, full=resizes)
    # An image that fits one block is searched whole, as the pipeline searched it.
    crop = len(windows) > 1 and not resizes
    found = {}
    with closing(read_windows(raster, windows, scale * zoom)) as blocks:
        for window, pixels, valid in track(blocks, name, len(windows)):
            if valid.any():
                parts = _islands(valid) if crop else [(0, 0, valid.shape[1], valid.shape[0])]
                boxes = Detections.join([_search(detect, pixels, part) for part in parts])
                found[window] = _in_raster(_on_data(boxes, valid), window, valid.shape)
    return join_windows(found, raster.width, raster.height, EDGE_MARGIN / scale)


def _search(detect: Detect, pixels: Pixels, part: Box) -> Detections:
    x1, y1, x2, y2 = part
    found = detect(np.ascontiguousarray(pixels[y1:y2, x1:x2]))
    return Detections(found.boxes + np.array([x1, y1, x1, y1], np.float32), found.scores, found.labels)


def _islands(valid: Bools) -> Iterator[Box]:
    """Rectangles that hold all of a block's data and little of its nodata."""
    for y1, y2 in _runs(valid.any(axis=1)):
        for x1, x2 in _runs(valid[y1:y2].any(axis=0)):
            for top, bottom in _runs(valid[y1:y2, x1:x2].any(axis=1)):
                yield x1, y1 + top, x2, y1 + bottom


def _runs(filled: Bools | np.bool_) -> list[tuple[int, int]]:
    places = np.flatnonzero(filled)
    runs = np.split(places, np.flatnonzero(np.diff(places) > NODATA_GAP) + 1)
    return [(max(0, run[0] - NODATA_MARGIN), min(filled.size, run[-1] + 1 + NODATA_MARGIN)) for run in runs]


def _on_data(found: Detections, valid: Bools) -> Detections:
    if valid.all():
        return found
    sums = cv2.integral(valid.astype(np.uint8))
    x1, y1, x2, y2 = found.boxes.round().astype(int).clip(0, valid.shape[::-1] * 2).T
    inside = sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]
    return found[inside > MIN_DATA_SHARE * (x2 - x1) * (y2 - y1)]


def _in_raster(found: Detections, window: Window, shape: tuple[int, ...]) -> Detections:
    x1, y1, x2, y2 = window.box
    stretch = np.array([(x2 - x1) / shape[1], (y2 - y1) / shape[0]] * 2)
    boxes = (found.boxes * stretch + (x1, y1, x1, y1)).astype(np.float32)
    return Detections(boxes, found.scores, found.labels)
