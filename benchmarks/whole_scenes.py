"""How a model trained on NWPU-400's tiles fares on whole scenes and on empty land.

    BOXLESS_DATA=folder python -m benchmarks.whole_scenes MODEL

The folder holds nwpu400, nwpu-scenes and rsscn7-256. Only test images are scored.
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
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
CHECKS = ("tiles", "land", "shift", "seams", "mosaics")

Scored = tuple[dict[str, Path], pa.Table]  # images and their truth


@dataclass
class Checks:
    model: boxless.Model
    every: int  # take every nth image

    def tiles(self) -> Row:
        numbers = {Path(name).stem for name in self._scenes[0]}  # a tile's name starts with its scene's
        tiles, truth = self._held_out("nwpu400", lambda names: [n for n in names if _scene(n) in numbers])
        on_tiles = _voc07(self.model.detect(tiles), truth)
        note = f"{len(numbers)} scenes {self._whole:.1f}, their {len(tiles)} tiles {on_tiles:.1f}"
        return Row(
            "Whole scenes", "their tiles", abs(on_tiles - self._whole), None, 5, "mAP apart", note=note
        )

    def shift(self) -> Row:
        return _shift_row("Window grid shifted", self._whole, self._score(SHIFT, self.model.detector.block))

    def seams(self) -> Row:
        scores = self._score(0, SMALL_BLOCK), self._score(SHIFT, SMALL_BLOCK)
        return _shift_row(f"Grid of {SMALL_BLOCK} px blocks shifted", *scores)

    def land(self) -> Row:
        return self._false_boxes("False boxes on empty land", self._land)

    def mosaics(self) -> Row:
        """The same images side by side in squares of one block, as a real raster reaches the model."""
        across = min(MOSAIC, math.isqrt(len(self._land)))
        images = np.array(self._land[: len(self._land) // across**2 * across**2])
        squares = images.reshape(-1, across, across, *images.shape[1:])
        return self._false_boxes("False boxes on it in mosaics", [np.hstack(np.hstack(x)) for x in squares])

    @cached_property
    def _scenes(self) -> Scored:
        return self._held_out("nwpu-scenes", lambda names: names[:: self.every])

    @cached_property
    def _whole(self) -> float:
        return _voc07(self.model.detect(self._scenes[0]), self._scenes[1])

    @cached_property
    def _land(self) -> list[Pixels]:
        paths = find_images(real_data("rsscn7-256") / name for name in EMPTY_LAND).values()
        return [read_image(path, self.model.card.radiometry) for path in list(paths)[:: self.every]]

    def _held_out(self, dataset: str, choose: Callable[[list[str]], list[str]]) -> Scored:
        samples = read_dataset(real_data(dataset), DataParams()).samples
        paths = {each.name: each.path for each in samples if each.split == "test"}
        sizes = {each.name: (each.header.width, each.header.height) for each in samples}
        names, truth = choose(list(paths)), read_truth(real_data(dataset), sizes, self.model.classes).table
        return {name: paths[name] for name in names}, truth.filter(pc.is_in(truth["image"], pa.array(names)))

    def _score(self, shift: int, block: int) -> float:
        """Search each scene behind a margin of its mean colour."""
        (scenes, truth), radiometry, found = self._scenes, self.model.card.radiometry, {}
        for name, path in track(scenes.items(), "scenes", len(scenes)):
            pixels = read_image(path, radiometry)
            padded = np.empty((pixels.shape[0] + shift, pixels.shape[1] + shift, 3), np.uint8)
            padded[:], padded[shift:, shift:] = pixels.mean(axis=(0, 1)), pixels
            with open_raster(padded, radiometry) as raster:
                seen = self.model.search(raster, 1, name, block)
            back = Detections((seen.boxes - shift).clip(0), seen.scores, seen.labels)
            found[name] = back[(back.boxes[:, 2:] > back.boxes[:, :2]).all(axis=1)]
        return _voc07(detections_table(found, self.model.classes), truth)

    def _false_boxes(self, what: str, images: list[Pixels]) -> Row:
        """Every box counts as false: the images' only label is their kind of land."""
        megapixels = sum(pixels[..., 0].size for pixels in images) / 1e6
        threshold = self.model.card.map_threshold
        counts = Counter(self.model.detect(images, min_score=threshold)["label"].to_pylist())
        commonest = ", ".join(f"{name} {count}" for name, count in counts.most_common(3)) or "none"
        note = f"{counts.total()} from score {threshold:.2f} in {megapixels:.1f} Mpx ({commonest})"
        return Row(what, "", counts.total() / megapixels, None, 0.5, "per Mpx", note=note)


def _scene(tile: str) -> str:
    return Path(tile).stem.partition("_")[0]


def _shift_row(what: str, still: float, moved: float) -> Row:
    note = f"{still:.1f}, shifted {moved:.1f}"
    return Row(what, "not shifted", abs(still - moved), None, 2, "mAP apart", note=note)


def _voc07(detections: pa.Table, truth: pa.Table) -> float:
    return 100 * fmean(curve.ap_voc07() for curve in voc_curves(detections, truth).values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.whole_scenes", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=CHECKS)
    parser.add_argument(
        "--every", type=int, default=1, metavar="N", help="take every Nth image, to save time"
    )
    arguments = parser.parse_args()
    checks = Checks(boxless.load(arguments.model), arguments.every)
    print(hardware(), end="\n\n")
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    for check in arguments.only:
        print_row(getattr(checks, check)().cells())
