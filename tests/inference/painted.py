"""Painted rasters, and a detector that finds their rectangles exactly."""

import cv2
import numpy as np
import rasterio

from boxless.core.params import DetectParams
from boxless.core.records import Detections

GROUND = 10
UTM = "EPSG:32617"


def north_up(gsd=0.5):
    return rasterio.Affine(gsd, 0, 400_000, 0, -gsd, 3_280_000)


def paint(width, height, boxes):
    """Red marks an object. Green numbers it, so that two that touch can be told apart."""
    pixels = np.full((height, width, 3), GROUND, np.uint8)
    for number, (x1, y1, x2, y2) in enumerate(boxes):
        pixels[y1:y2, x1:x2] = (255, number, GROUND)
    return pixels


def write_geotiff(path, pixels, transform=None, crs=UTM, **options):
    height, width, bands = pixels.shape
    place = {"crs": crs, "transform": transform or north_up(), "dtype": pixels.dtype}
    with rasterio.open(path, "w", "GTiff", width, height, bands, **place, **options) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


class ExactDetector:
    """Sees only what it is given, so an object cut by a window's edge gives a cut box.

    Resampling blurs the numbers; with `numbered` off it finds separate blobs instead.
    """

    block, params = 200, DetectParams()

    def __init__(self, numbered=True, score=lambda box: 0.9):
        self.numbered, self.score, self.shapes = numbered, score, []

    def __call__(self, pixels):
        self.shapes.append(pixels.shape[:2])
        red = pixels[..., 0] > 132
        ids = pixels[..., 1] if self.numbered else cv2.connectedComponents(red.astype(np.uint8))[1]
        rects = [cv2.boundingRect((red & (ids == each)).astype(np.uint8)) for each in np.unique(ids[red])]
        boxes = np.array([(x, y, x + w, y + h) for x, y, w, h in rects], np.float32).reshape(-1, 4)
        scores = np.array([self.score(box) for box in boxes], np.float32)
        return Detections(boxes, scores, np.zeros(len(boxes), np.int64))
