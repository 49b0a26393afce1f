"""Mirroring, turning and resizing. A size is (width, height); turns are `np.rot90`'s."""

import cv2
import numpy as np

from boxless.core.records import Floats, Pixels

Size = tuple[int, int]
LONGEST_SIDE = 2000  # as in OICR's code; it keeps a thin strip from growing without bound


def flip_boxes(boxes: Floats, size: Size) -> Floats:
    """Mirror left and right."""
    x1, y1, x2, y2 = boxes.T
    return np.stack([size[0] - x2, y1, size[0] - x1, y2], axis=1, dtype=np.float32)


def turn_boxes(boxes: Floats, size: Size, turns: int) -> Floats:
    """`size` is the image's, or the feature map's, before the turns."""
    width, height = size
    for _ in range(turns % 4):
        x1, y1, x2, y2 = boxes.T
        boxes = np.stack([y1, width - x2, y2, width - x1], axis=1, dtype=np.float32)
        width, height = height, width
    return boxes


def box_factors(before: Size, after: Size) -> Floats:
    """What to multiply boxes by when their image is resized."""
    return np.tile(np.divide(after, before), 2).astype(np.float32)


def scaled_size(size: Size, factor: float, multiple: int = 1) -> Size:
    """Enlarged by about `factor`, to sides that are multiples of `multiple`."""
    width, height = (max(1, round(side * factor / multiple)) * multiple for side in size)
    return width, height


def input_size(size: Size, shorter: int | None, stride: int) -> Size:
    """The size in whole cells at which a backbone sees an image whose shorter side is to be `shorter`."""
    return scaled_size(size, min(shorter / min(size), LONGEST_SIDE / max(size)) if shorter else 1, stride)


def resize_pixels(pixels: Pixels, size: Size) -> Pixels:
    shrinks = size[0] < pixels.shape[1] and size[1] < pixels.shape[0]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, size, interpolation=method), np.uint8)


def clip_boxes(boxes: Floats, size: Size) -> Floats:
    return boxes.clip(0, np.array(size * 2, np.float32))


def box_areas(boxes: Floats) -> Floats:
    """Zero where edges meet or cross."""
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).clip(min=0).prod(1))
