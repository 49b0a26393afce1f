"""Selective search on NWPU-400 tiles, and on 800 px mosaics of them, against OpenCV's fast mode."""

import json
import subprocess
import tempfile
import time
import venv
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import Row, Skip, real_data, seconds, side_by_side
from boxless.core.params.proposals import ProposalParams
from boxless.core.records import Floats, Pixels, Radiometry
from boxless.data.rasters import read_image
from boxless.data.tables import boxes_of, rows_by_image
from boxless.data.truth import read_truth
from boxless.kernels.boxes import iou
from boxless.kernels.selective_search import selective_search
from boxless.metrics.detection import of_images
from boxless.metrics.matching import MIN_IOU, counted

TILES, MOSAICS, SIDE = 32, 4, 400
PEER = Path(__file__).with_name("opencv_peer.py")
PEER_ENVIRONMENT = Path(__file__).parents[1] / ".venv-opencv"
Scene = tuple[Pixels, Floats]  # with its annotated objects

search = partial(selective_search, params=ProposalParams())


def measure() -> Iterator[Row]:
    cv2.setNumThreads(1)
    tiles = read_tiles(TILES)
    mosaics = [_mosaic(tiles[start :: TILES // 4]) for start in range(MOSAICS)]
    python = _peer_python()
    for scenes in (tiles, mosaics):
        yield from _against_opencv(scenes, python)
        images = [pixels for pixels, _ in scenes] * 2
        one, two = side_by_side(*(partial(_search_all, images, threads) for threads in (1, 2)))
        what = f"Selective search, {len(images[0])} px, two cores"
        yield Row(what, "one core", 1e3 * two / len(images), 1e3 * one / len(images), 1.8, "ms")


def read_tiles(count: int) -> list[Scene]:
    """Whole test tiles with objects, evenly spread over the dataset's sorted names."""
    folder = real_data("nwpu400")
    truth = read_truth(folder)
    tested = [name for name, split in truth.splits.items() if split == "test"]
    objects = of_images(truth.table.filter(counted(truth.table)), tested)
    boxes, rows = boxes_of(objects), rows_by_image(objects)
    names, tiles = sorted(rows), []
    for start in range(0, len(names), len(names) // count):
        for name in names[start:]:
            pixels = read_image(folder / name, Radiometry())
            if pixels.shape[:2] == (SIDE, SIDE):
                tiles.append((pixels, boxes[rows[name]]))
                break
    return tiles[:count]


def _mosaic(four: list[Scene]) -> Scene:
    pixels, boxes = zip(*four, strict=True)
    shifts = [np.float32([x, y, x, y]) for y in (0, SIDE) for x in (0, SIDE)]
    moved = [each + shift for each, shift in zip(boxes, shifts, strict=True)]
    return np.vstack([np.hstack(pixels[:2]), np.hstack(pixels[2:])]), np.concatenate(moved)


def _against_opencv(scenes: list[Scene], python: Path) -> Iterator[Row]:
    ours, theirs, peers = 0.0, 0.0, []
    our_boxes = [search(pixels) for pixels, _ in scenes]
    with tempfile.TemporaryDirectory() as folder:
        for pixels, _ in scenes:
            np.save(file := Path(folder, "image.npy"), pixels)
            peers.append(json.loads(subprocess.check_output([python, PEER, file])))
            theirs += peers[-1]["seconds"]
            ours += seconds(partial(search, pixels), time.process_time)
    their_boxes = [np.float32(peer["boxes"]) for peer in peers]
    what, against = f"Selective search, {len(scenes[0][0])} px", f"OpenCV {peers[0]['version']} fast mode"
    yield Row(f"{what}, per core", against, 1e3 * ours / len(scenes), 1e3 * theirs / len(scenes), 20, "ms")

    our_misses, their_misses = (_misses(scenes, boxes) for boxes in (our_boxes, their_boxes))
    counts = " against ".join(
        f"{np.mean([len(each) for each in boxes]):.0f}" for boxes in (our_boxes, their_boxes)
    )
    objects = sum(len(boxes) for _, boxes in scenes)
    note = f"OpenCV misses {their_misses} of the {objects}; {counts} boxes an image"
    yield Row(
        f"{what}, objects missed at IoU 0.5", against, our_misses, None, their_misses, "objects", note=note
    )


def _misses(scenes: list[Scene], proposals: list[Floats]) -> int:
    best = [iou(objects, boxes).max(axis=1) for (_, objects), boxes in zip(scenes, proposals, strict=True)]
    return int((np.concatenate(best) <= MIN_IOU).sum())


def _search_all(images: list[Pixels], threads: int) -> None:
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(search, images))


def _peer_python() -> Path:
    python = PEER_ENVIRONMENT / "bin" / "python"
    if not python.exists():
        venv.create(PEER_ENVIRONMENT, with_pip=True, symlinks=True)
    install = [str(python), "-m", "pip", "install", "opencv-contrib-python-headless"]
    if subprocess.run(install, capture_output=True).returncode:
        raise Skip(f"`{' '.join(install)}` failed")
    return python
