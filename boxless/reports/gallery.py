"""The report's picture of one case: its boxes beside its heatmap."""

import cv2
import numpy as np

from boxless.core.records import Floats, Pixels
from boxless.data.rasters import Raster
from boxless.reports.cases import Case
from boxless.reports.overlays import draw_boxes, draw_heat

SIDE = 280  # of each half of a picture
WHOLE = 800  # a larger image is shown as a part, so that its objects stay visible
FOUND, BEST_BELOW, ANNOTATED = (255, 230, 0), (0, 220, 255), (255, 255, 255)


def case_picture(raster: Raster, case: Case, heat: Floats) -> Pixels:
    """`heat` [h, w] spans the whole image."""
    size = np.array([raster.width, raster.height])
    corner, extent = _part(size, case, heat)
    x, y, width, height = (int(value) for value in (*corner, *extent))
    pixels, _ = raster.read(x, y, width, height, SIDE / max(width, height))
    zoom = np.array(pixels.shape[1::-1]) / extent

    def place(boxes: Floats) -> Floats:
        return np.asarray((boxes - np.tile(corner, 2)) * np.tile(zoom, 2), np.float32)

    boxed = draw_boxes(pixels, place(case.truth), ANNOTATED, 1)
    boxed = draw_boxes(boxed, place(case.boxes), FOUND)
    if len(case.found) and not len(case.boxes):
        boxed = draw_boxes(boxed, place(case.found.boxes[[case.found.scores.argmax()]]), BEST_BELOW)

    cells = np.array(heat.shape[::-1]) / size  # per source pixel
    columns, rows = (
        (corner[axis] + (np.arange(pixels.shape[1 - axis]) + 0.5) / zoom[axis]) * cells[axis] - 0.5
        for axis in (0, 1)
    )
    at_x, at_y = np.meshgrid(columns.astype(np.float32), rows.astype(np.float32))
    part = cv2.remap(heat, at_x, at_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    gap = np.full((len(pixels), 3, 3), 255, np.uint8)
    return np.hstack([boxed, gap, draw_heat(pixels, np.asarray(part, np.float32))])


def _part(size: np.ndarray, case: Case, heat: Floats) -> tuple[np.ndarray, np.ndarray]:
    """The corner and extent of what to show: around the best box, or else the hottest cell."""
    side = WHOLE
    if len(case.found):
        box = case.found.boxes[case.found.scores.argmax()]
        centre, side = (box[:2] + box[2:]) / 2, max(side, int(2 * (box[2:] - box[:2]).max()))
    else:
        cell = np.array(np.unravel_index(heat.argmax(), heat.shape))
        centre = ((cell + 0.5) / heat.shape)[::-1] * size
    extent = np.minimum(size, side)
    return np.clip(centre - extent / 2, 0, size - extent).astype(int), extent
