"""How a model trained on NWPU-400's tiles fares on whole scenes and on empty land.

    BOXLESS_DATA=folder python -m benchmarks.whole_scenes MODEL

The folder holds nwpu400, nwpu-scenes and rsscn7-256. Only test images are scored.
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import boxless
from benchmarks.harness import COLUMNS, Row, hardware, print_row, real_data
from boxless.core.params.data import DataParams
from boxless.core.progress import track
from boxless.core.records import Detections, Pixels
from boxless.data.datasets import read_dataset
from boxless.data.rasters import find_images, open_raster, read_image
from boxless.data.tables import detections_table
from boxless.data.truth import read_truth
from boxless.metrics.detection import voc_curves

SHIFT = 150  # pixels added above and to the left; it moves the patches and every window
SMALL_BLOCK = 640  # these scenes fit one ordinary block, which would leave the seams untested
MOSAIC = 8  # images across
EMPTY_LAND = ("aGrass", "bField", "eForest")


def rows(model: boxless.Model, limit: int | None) -> Iterator[Row]:
    tiles, tile_truth = held_out("nwpu400", model, limit)
    scenes, truth = held_out("nwpu-scenes", model, limit)
    on_tiles, whole = voc07(model.detect(tiles), tile_truth), voc07(model.detect(scenes), truth)
    note = f"{len(scenes)} scenes {whole:.1f}, {len(tiles)} tiles {on_tiles:.1f}"
    yield Row("Whole scenes", "their tiles", abs(on_tiles - whole), None, 5, "mAP apart", note=note)

    def score(shift: int, block: int) -> float:
        search = partial(shifted_search, model, shift, block)
        return voc07(each_image(model, scenes, search), truth)

    moved = score(SHIFT, model.detector.block)
    note = f"{whole:.1f}, shifted {moved:.1f}"
    yield Row("Window grid shifted", "not shifted", abs(whole - moved), None, 2, "mAP apart", note=note)
    land = empty_land(model, limit)
    yield false_boxes("False boxes on empty land", model, land)
    small, moved = score(0, SMALL_BLOCK), score(SHIFT, SMALL_BLOCK)
    what, note = f"Grid of {SMALL_BLOCK} px blocks shifted", f"{small:.1f}, shifted {moved:.1f}"
    yield Row(what, "not shifted", abs(small - moved), None, 2, "mAP apart", note=note)
    yield false_boxes("False boxes on that land in mosaics", model, mosaics(land))


def false_boxes(what: str, model: boxless.Model, images: list[Pixels]) -> Row:
    """Every box counts as false: the images' only label is their kind of land."""
    megapixels = sum(pixels[..., 0].size for pixels in images) / 1e6
    threshold = model.card.map_threshold
    counts = Counter(model.detect(images, min_score=threshold)["label"].to_pylist())
    commonest = ", ".join(f"{name} {count}" for name, count in counts.most_common(3)) or "none"
    note = f"{counts.total()} from score {threshold:.2f} in {megapixels:.1f} Mpx ({commonest})"
    return Row(what, "", counts.total() / megapixels, None, 0.5, "per Mpx", note=note)


def empty_land(model: boxless.Model, limit: int | None) -> list[Pixels]:
    folders = [real_data("rsscn7-256") / name for name in EMPTY_LAND]
    paths = [path for folder in folders for path in list(find_images([folder]).values())[:limit]]
    return [read_image(path, model.card.radiometry) for path in paths]


def mosaics(images: list[Pixels]) -> list[Pixels]:
    """The images side by side in squares of one block, as a real raster would show them to the model."""
    across = min(MOSAIC, math.isqrt(len(images)))
    whole = np.array(images[: len(images) // across**2 * across**2])
    return [np.hstack(np.hstack(square)) for square in whole.reshape(-1, across, across, *whole.shape[1:])]


def held_out(name: str, model: boxless.Model, limit: int | None) -> tuple[dict[str, Path], pa.Table]:
    samples = read_dataset(real_data(name), DataParams()).samples
    sizes = {each.name: (each.header.width, each.header.height) for each in samples}
    images = dict([(each.name, each.path) for each in samples if each.split == "test"][:limit])
    truth = read_truth(real_data(name), sizes, model.classes).table
    return images, truth.filter(pc.is_in(truth["image"], pa.array(list(images))))


def each_image(
    model: boxless.Model, images: dict[str, Path], search: Callable[[Pixels], Detections]
) -> pa.Table:
    listed = track(images.items(), "scenes", len(images))
    found = {name: search(read_image(path, model.card.radiometry)) for name, path in listed}
    return detections_table(found, model.classes)


def shifted_search(model: boxless.Model, shift: int, block: int, pixels: Pixels) -> Detections:
    """Search the scene behind a margin of its mean colour, and give the boxes in the scene's own pixels."""
    padded = np.empty((pixels.shape[0] + shift, pixels.shape[1] + shift, 3), np.uint8)
    padded[:], padded[shift:, shift:] = pixels.mean(axis=(0, 1)), pixels
    with open_raster(padded, model.card.radiometry) as raster:
        found = model.search(raster, 1, "scene", block)
    found = Detections((found.boxes - shift).clip(0), found.scores, found.labels)
    return found[(found.boxes[:, 2:] > found.boxes[:, :2]).all(axis=1)]


def voc07(detections: pa.Table, truth: pa.Table) -> float:
    return 100 * fmean(curve.ap_voc07() for curve in voc_curves(detections, truth).values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.whole_scenes", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--limit", type=int, help="only this many images of each kind, as a trial")
    arguments = parser.parse_args()
    print(hardware(), end="\n\n")
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    for row in rows(boxless.load(arguments.model), arguments.limit):
        print_row(row.cells())
