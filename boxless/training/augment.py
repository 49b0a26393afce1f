"""Augmentation that moves an image's boxes with its pixels.

A size is (width, height). Turns are counter-clockwise quarter turns, as in `np.rot90`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from boxless.core.records import Floats, Pixels
from boxless.kernels.geometry import box_factors, resize_pixels, scaled_size, turn_boxes


@dataclass(frozen=True)
class View:
    """Pixels and any named sets of boxes on them. No transform drops or reorders a box."""

    pixels: Pixels
    boxes: dict[str, Floats] = field(default_factory=dict)

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def moved(self, pixels: Pixels, move: Callable[[Floats], Floats]) -> View:
        return View(np.ascontiguousarray(pixels), {name: move(boxes) for name, boxes in self.boxes.items()})


def framed(pixels: Pixels) -> View:
    """A view whose one box, in the set `frames`, shows where the whole image ends up."""
    return View(pixels, {"frames": np.array([[0, 0, *pixels.shape[1::-1]]], np.float32)})


def turn(view: View, turns: int) -> View:
    return view.moved(np.rot90(view.pixels, turns), lambda boxes: turn_boxes(boxes, view.size, turns))


def resize(view: View, size: tuple[int, int]) -> View:
    return view.moved(resize_pixels(view.pixels, size), lambda boxes: boxes * box_factors(view.size, size))


def rescale(view: View, factor: float, multiple: int = 1) -> View:
    return resize(view, scaled_size(view.size, factor, multiple))


def mosaic(views: Sequence[View], size: tuple[int, int]) -> View:
    """Four whole views, each fitted into a quarter of `size`, in reading order.

    Nothing is cropped, so the mosaic's tags are the union of theirs. Box sets are joined in order.
    """
    quarter = np.array(size) // 2
    canvas = np.zeros((size[1], size[0], 3), np.uint8)
    parts = []
    for view, corner in zip(views, quarter * [(0, 0), (1, 0), (0, 1), (1, 1)], strict=True):
        small = rescale(view, float((quarter / view.size).min()))
        (x, y), (width, height) = corner, small.size
        canvas[y : y + height, x : x + width] = small.pixels
        shift = np.tile(corner, 2).astype(np.float32)
        parts.append({name: boxes + shift for name, boxes in small.boxes.items()})
    return View(canvas, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def jitter(view: View, rng: np.random.Generator, strength: float = 0.4) -> View:
    """Scale brightness, contrast and saturation by up to `strength`, and turn the hue a little."""
    brightness, contrast, saturation = rng.uniform(1 - strength, 1 + strength, 3)
    hue = rng.uniform(-1, 1) * strength * np.pi / 2  # a tenth of the colour wheel at 0.4
    # All four are linear in RGB, so one matrix does them: colour turns about the grey axis.
    grey = np.full((3, 3), 1 / 3)
    sideways = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)
    colour = grey + saturation * (np.cos(hue) * (np.eye(3) - grey) + np.sin(hue) * sideways)
    offset = np.full((3, 1), (1 - contrast) * np.mean(cv2.mean(view.pixels)[:3]))
    matrix = brightness * np.hstack([contrast * colour, offset])
    return replace(view, pixels=np.asarray(cv2.transform(view.pixels, matrix), np.uint8))
