"""Synthetic terrain seen from above: fields, woods, roads, paved yards and water."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from boxless.core.records import Bools, Floats

CROPS = np.array(
    [(96, 122, 66), (118, 136, 78), (78, 106, 62), (156, 146, 100), (138, 118, 88), (128, 140, 92)],
    np.float32,
)
FIELD_SIDE = 110
SHADOW = (3, 3)  # where the sun throws it, in pixels


@dataclass(frozen=True)
class Ground:
    colours: Floats  # [H, W, 3]
    water: Bools
    paved: Bools


def noise(rng: Generator, size: int, grain: float) -> Floats:
    """[size, size] smooth noise of about unit spread, with blobs of about `grain` pixels."""
    cells = int(size / grain) + 3
    coarse = rng.standard_normal((cells, cells), np.float32)
    smooth = cv2.resize(coarse, None, fx=grain, fy=grain, interpolation=cv2.INTER_CUBIC)
    return np.asarray(smooth[:size, :size], np.float32)


def paint(colours: Floats, cover: NDArray[np.floating], colour: Floats | tuple[float, ...]) -> None:
    colours += cover[..., None] * (np.asarray(colour, np.float32) - colours)


def draw_ground(rng: Generator, size: int) -> Ground:
    y, x = np.mgrid[:size, :size].astype(np.float32)
    angle = float(rng.uniform(0, np.pi))
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    along, across = along - along.min() + rng.uniform(0, 300), across - across.min() + rng.uniform(0, 300)
    colours = _fields(rng, along, across)
    _woods(rng, colours)
    from_road = np.minimum(np.abs(along % (3 * FIELD_SIDE) - 4), np.abs(across % (4 * FIELD_SIDE) - 4))
    paint(colours, np.clip(4.5 - from_road, 0, 1), (112, 112, 110))
    paved = _yards(rng, colours, along, across)
    depth = noise(rng, size, 260) + 0.1 * noise(rng, size, 45) - 0.3
    paint(colours, np.clip((depth + 0.06) * 40, 0, 1), (186, 176, 146))  # the beach
    sea = np.full_like(colours, (62, 112, 120))
    paint(sea, np.clip(depth * 2.2, 0, 1), (26, 62, 88))
    sea += (2 * noise(rng, size, 3) + 2 * noise(rng, size, 40))[..., None]
    paint(colours, np.clip(depth * 60, 0, 1), sea)
    return Ground(colours, water=depth > 0.03, paved=paved & (depth < -0.07))


def _fields(rng: Generator, along: Floats, across: Floats) -> Floats:
    size = len(along)
    column, row = (along // FIELD_SIDE).astype(int), (across // (FIELD_SIDE * 2 / 3)).astype(int)
    plots = (column.max() + 1, row.max() + 1)
    colours: Floats = CROPS[rng.integers(len(CROPS), size=plots)][column, row]
    furrows = np.sin(np.where((rng.random(plots) < 0.5)[column, row], along, across) * 1.3)
    colours += (furrows * rng.uniform(0, 5, plots)[column, row])[..., None]
    colours += (4 * noise(rng, size, 30) + 3 * noise(rng, size, 4))[..., None]
    hedges = np.minimum(along % FIELD_SIDE, across % (FIELD_SIDE * 2 / 3))
    paint(colours, 0.6 * np.clip(1.8 - np.abs(hedges - 1.5), 0, 1), (58, 80, 50))
    return colours


def _woods(rng: Generator, colours: Floats) -> None:
    size = len(colours)
    crowns = noise(rng, size, 4)
    cover = np.clip((noise(rng, size, 70) + 0.3 * crowns - 0.8) * 8, 0, 1)
    paint(colours, 0.5 * np.roll(cover, SHADOW, (0, 1)), (20, 30, 24))
    paint(colours, cover, np.array((48, 78, 46), np.float32) + 9 * crowns[..., None])


def _yards(rng: Generator, colours: Floats, along: Floats, across: Floats) -> Bools:
    size = len(colours)
    column, row = (along // (1.5 * FIELD_SIDE)).astype(int), (across // (FIELD_SIDE * 4 / 3)).astype(int)
    plots = (column.max() + 1, row.max() + 1)
    paved: Bools = (rng.random(plots) < 0.42)[column, row]
    joints = np.clip(1 - np.minimum(along % 27.5, across % 27.5), 0, 1)
    grey = rng.uniform(112, 146, plots)[column, row] + 3 * noise(rng, size, 22) - 12 * joints
    cover = np.asarray(cv2.blur(paved.astype(np.float32), (2, 2)), np.float32)
    paint(colours, cover, (grey[..., None] + (2, 1, -3)).astype(np.float32))
    return paved
