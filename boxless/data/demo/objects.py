"""Synthetic planes, ships and storage tanks, drawn large and shrunk for smooth edges."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from boxless.core.records import Floats

CANVAS = 256  # an object of length 1 spans 80% of it
Colour = tuple[float, float, float]
Outline = Sequence[tuple[float, float]]
Part = tuple[Outline, Colour]
PAINTS: list[Colour] = [(178, 60, 48), (44, 86, 150), (214, 150, 52), (60, 128, 104)]
WHITE: Colour = (238, 238, 234)


def _mirrored(*half: tuple[float, float]) -> Outline:
    return [*half, *((x, -y) for x, y in reversed(half))]


def _disc(radius: float, x: float = 0) -> Outline:
    return [(x + radius * np.cos(turn), radius * np.sin(turn)) for turn in np.linspace(0, 2 * np.pi, 48)]


def _slab(start: float, end: float, side: float, other_side: float) -> Outline:
    return [(start, side), (end, side), (end, other_side), (start, other_side)]


def _plane(rng: Generator) -> list[Part]:
    livery = PAINTS[rng.integers(len(PAINTS))]
    return [
        (_slab(0.03, 0.17, 0.16, 0.22), livery),
        (_slab(0.03, 0.17, -0.16, -0.22), livery),
        (_mirrored((0.19, 0), (-0.12, 0.48), (-0.2, 0.48), (-0.08, 0.14), (-0.08, 0)), (214, 218, 222)),
        (_mirrored((-0.3, 0), (-0.44, 0.19), (-0.5, 0.19), (-0.46, 0)), (214, 218, 222)),
        (_mirrored((0.5, 0.01), (0.46, 0.045), (0.37, 0.065), (-0.25, 0.065), (-0.49, 0.02)), WHITE),
        (_slab(-0.48, -0.3, 0.016, -0.016), livery),
        (_slab(0.41, 0.435, 0.035, -0.035), (50, 60, 74)),
    ]


def _ship(rng: Generator) -> list[Part]:
    hull = _mirrored((0.5, 0), (0.41, 0.09), (0.26, 0.14), (-0.45, 0.14), (-0.5, 0.09))
    deck: Colour = (150, 84, 66) if rng.random() < 0.5 else (128, 134, 134)
    cargo = [
        (_slab(start, start + 0.11, side, side + 0.085), PAINTS[rng.integers(len(PAINTS))])
        for start in (-0.24, -0.11, 0.02, 0.15)
        for side in (-0.09, 0.005)
    ]
    bridge = [(_slab(-0.41, -0.28, 0.12, -0.12), WHITE), (_disc(0.03, -0.37), (60, 60, 64))]
    return [(hull, (220, 218, 210)), ([(x * 0.95, y * 0.82) for x, y in hull], deck), *cargo, *bridge]


def _tank(rng: Generator) -> list[Part]:
    shade = float(rng.uniform(205, 235))
    roof: Colour = (shade, shade - 2, shade - 10)
    seam: Colour = (shade - 55, shade - 58, shade - 64)
    rings = [(_disc(0.5), WHITE), (_disc(0.45), seam), (_disc(0.41), roof), (_disc(0.07), seam)]
    return [*rings, (_slab(0, 0.5, 0.02, -0.02), seam)]


SHAPES = {"plane": (_plane, 42, 62), "ship": (_ship, 48, 70), "tank": (_tank, 27, 42)}  # lengths in pixels


def draw_object(rng: Generator, label: str) -> tuple[Floats, Floats]:
    """A square sprite at a random size and heading: [S, S, 3] colours and [S, S] cover."""
    parts, shortest, longest = SHAPES[label]
    turn = rng.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    canvas = np.zeros((CANVAS, CANVAS, 4), np.uint8)
    for outline, colour in parts(rng):
        points = (np.array(outline) @ rotation * 0.8 + 0.5) * CANVAS
        cv2.fillPoly(canvas, [points.round().astype(np.int32)], (*colour, 255))
    side = round(rng.uniform(shortest, longest) / 0.8)
    sprite = np.asarray(cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA), np.float32)
    cover = sprite[..., 3] / 255
    colours = sprite[..., :3] / np.maximum(cover, 1e-3)[..., None]
    return colours.astype(np.float32), cover.astype(np.float32)
