"""The demo dataset: seeded, synthetic, aerial-like tiles. Scores on it say nothing about real imagery."""

import csv
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image
lazy import rasterio

from boxless.core.records import Bools, Pixels
from boxless.data.demo.ground import SHADOW, Ground, draw_ground, paint
from boxless.data.demo.objects import SHAPES, draw_object

Placed = tuple[str, int, int, int, int]  # label, x1, y1, x2, y2
CLASSES = tuple(SHAPES)
SCENE_SIDE = 2048
GSD = 0.5
MARK = "Synthetic imagery from the boxless demo"
CRS, WEST, NORTH = "EPSG:32631", 480_000, 6_100_000  # open sea, so that no real place is misdrawn


def draw_tile(rng: Generator, size: int, wanted: list[str]) -> tuple[Pixels, list[Placed]]:
    """Draw terrain with as many of the `wanted` objects as fit: ships on water, the rest on paving."""
    ground = draw_ground(rng, size)
    taken = np.zeros((size, size), bool)
    placed = [box for label in wanted if (box := _place(rng, ground, taken, label))]
    colours = ground.colours * rng.uniform(0.92, 1.08) + 1.5 * rng.standard_normal(
        (size, size, 1), np.float32
    )
    return np.asarray(cv2.GaussianBlur(colours, (3, 3), 0.45)).clip(0, 255).astype(np.uint8), placed


def _place(rng: Generator, ground: Ground, taken: Bools, label: str) -> Placed | None:
    colours, cover = draw_object(rng, label)
    side, body = len(cover), cover > 0.4
    if side >= len(taken):
        return None
    allowed = ground.water if label == "ship" else ground.paved
    for x, y in rng.integers(len(taken) - side, size=(60, 2)).tolist():
        spot = np.s_[y : y + side, x : x + side]
        left, top, width, height = cv2.boundingRect(body.astype(np.uint8))
        box = np.s_[y + top : y + top + height, x + left : x + left + width]
        if allowed[spot][body].all() and not taken[box].any():
            paint(ground.colours[spot], 0.55 * np.roll(cover, SHADOW, (0, 1)), (14, 20, 30))
            paint(ground.colours[spot], cover, colours)
            taken[spot] = True
            return label, x + left, y + top, x + left + width, y + top + height
    return None


def write_demo(folder: Path, count: int = 160, seed: int = 0, size: int = 256, geotiff: bool = False) -> None:
    """Write `images/`, `tags.csv` and `boxes.csv`; with `geotiff`, also one large `scene.tif`."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    tags: list[tuple[object, ...]] = [("image", "tags")]
    boxes: list[tuple[object, ...]] = [("image", "label", "x1", "y1", "x2", "y2")]
    for index in range(count):
        pixels, placed = _tagged_tile(np.random.default_rng([seed, index]), size, index)
        name = f"images/tile_{index:04}.{'tif' if geotiff else 'jpg'}"
        if geotiff:  # a tile's width apart, since each has its own terrain
            row, column = divmod(index, 16)
            _write_geotiff(pixels, folder / name, 2 * size * column, SCENE_SIDE + size * (2 * row + 1))
        else:
            Image.fromarray(pixels).save(folder / name, quality=92, comment=MARK)
        tags.append((name, ";".join(sorted({box[0] for box in placed}))))
        boxes += [(name, *box) for box in placed] or [(name, "", "", "", "", "")]
    for name, rows in (("tags.csv", tags), ("boxes.csv", boxes)):
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
    if geotiff:
        scene, _ = draw_tile(np.random.default_rng([seed, 0, 1]), SCENE_SIDE, list(CLASSES) * 30)
        _write_geotiff(scene, folder / "scene.tif", 0, 0)


def is_demo(path: Path) -> bool:
    """Whether an image is a demo tile, so that it can be labelled as synthetic where it is shown."""
    return path.stat().st_size < 4 * 2**20 and MARK.encode() in path.read_bytes()


def _tagged_tile(rng: Generator, size: int, index: int) -> tuple[Pixels, list[Placed]]:
    """Classes take turns, so that even a handful of tiles shows each; every fifth tile is empty."""
    if index % 5 == 4:
        return draw_tile(rng, size, [])
    main = CLASSES[index % len(CLASSES)]
    wanted = [main] * rng.integers(1, 4) + [label for label in CLASSES if rng.random() < 0.2]
    for _ in range(20):  # until the terrain has room for the main class
        pixels, placed = draw_tile(rng, size, wanted)
        if placed and placed[0][0] == main:
            break
    return pixels, placed


def _write_geotiff(pixels: Pixels, path: Path, x: int, y: int) -> None:
    height, width, _ = pixels.shape
    transform = rasterio.Affine(GSD, 0, WEST + x * GSD, 0, -GSD, NORTH - y * GSD)
    layout = {"driver": "GTiff", "tiled": True, "compress": "deflate", "predictor": 2, "photometric": "rgb"}
    with rasterio.open(
        path, "w", width=width, height=height, count=3, dtype="uint8", crs=CRS, transform=transform, **layout
    ) as file:
        file.write(pixels.transpose(2, 0, 1))
        file.update_tags(TIFFTAG_IMAGEDESCRIPTION=MARK)
