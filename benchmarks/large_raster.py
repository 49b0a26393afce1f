"""`detect` on large GeoTIFFs: its time against the bare network's, and its memory as they grow.

The network is the `fast` preset's with random weights, unless BOXLESS_MODEL names a model of that preset.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import boxless
from benchmarks.harness import Row, Skip, peak_gib, side_by_side
from boxless.core.params.load import apply_overrides
from boxless.core.records import Detections, Floats, Pixels, Radiometry
from boxless.data.demo import CLASSES, CRS, GSD, NORTH, WEST, draw_tile
from boxless.data.model_folder import ModelCard, save_model
from boxless.data.rasters import open_raster
from boxless.flows.presets import load_preset
from boxless.inference.detector import FROZEN
from boxless.inference.raster_boxes import detect_raster
from boxless.inference.scoring import score_proposals
from boxless.kernels.selective_search import selective_search
from boxless.models.backbones import Backbone
from boxless.models.detector import Detector
from boxless.models.frozen import frozen_features

LAYOUTS = {"tiled": {"tiled": True}, "striped": {"tiled": False, "blockysize": 1}}
IMAGERY = 2000  # the side of the small raster, and of the one patch with data in the large ones
LARGE = 20_000


def measure() -> Iterator[Row]:
    if sys.platform != "linux" or not find_spec("rasterio"):
        raise Skip("needs Linux and rasterio")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = Path(os.environ.get("BOXLESS_MODEL") or random_model(folder / "model"))
        pixels = draw_tile(np.random.default_rng(0), IMAGERY, list(CLASSES) * 30)[0].clip(1)
        yield from memory(model, pixels, folder)
        yield speed(boxless.load(model), pixels, folder)


def memory(model: Path, pixels: Pixels, folder: Path) -> Iterator[Row]:
    small = detect_gib(model, write_raster(folder / "small.tif", pixels, IMAGERY, IMAGERY, LAYOUTS["tiled"]))
    for layout, options in LAYOUTS.items():
        large = detect_gib(model, write_raster(folder / f"{layout}.tif", pixels, LARGE, LARGE, options))
        what = f"Memory of `detect`, {LARGE:,} px {layout} GeoTIFF"
        yield Row(what, f"{IMAGERY:,} px", large, small, 1.3, "GiB", within=True, note="99% nodata")
        yield Row(what, "", large, None, 3, "GiB")


def speed(model: boxless.Model, pixels: Pixels, folder: Path) -> Row:
    """From a compressed file to a GeoPackage, against forward passes on blocks and proposals made before."""
    strip = np.tile(pixels[:800], (1, 2, 1))
    path = write_raster(folder / "speed.tif", strip, strip.shape[1], len(strip), LAYOUTS["tiled"])
    detector, params = model.detector, model.detector.params
    blocks: list[tuple[Pixels, Floats]] = []

    def remember(block: Pixels) -> Detections:
        blocks.append((block, selective_search(block, params.proposals)))
        return Detections.empty()

    def bare_network() -> None:
        for block, proposals in blocks:
            features = frozen_features(detector.frozen, block, params.features, model.compute)
            score_proposals(detector.detector, features, proposals, block.shape[1::-1], model.compute)

    with open_raster(path, model.card.radiometry) as raster:
        detect_raster(raster, remember, detector.block, zoom=params.scale)
    detect = partial(model.detect, path, out=folder / "speed.gpkg", scale=1)
    ours, bare = side_by_side(detect, bare_network, repeats=4)
    what = f"`detect` on a {strip.shape[1]:,} x {len(strip)} px GeoTIFF"
    return Row(what, f"the bare network on its {len(blocks)} blocks", ours, bare, 1.25, within=True)


def random_model(folder: Path) -> Path:
    params = apply_overrides(load_preset("fast"), ["backbone.weights=random"])
    backbone = Backbone(params.backbone, pretrained=False)
    weights = Detector(params, len(CLASSES), backbone.channels).state_dict() | backbone.state_dict(
        prefix=FROZEN
    )
    sizes = {"gsd": GSD, "tile": 400, "largest_side": 400}
    save_model(ModelCard(classes=CLASSES, radiometry=Radiometry(), params=params, **sizes), weights, folder)
    return folder


def detect_gib(model: Path, raster: Path) -> float:
    command = ["detect", model, raster, "--scale", "1", "--out", raster.with_suffix(".gpkg")]
    return peak_gib("import boxless.cli; boxless.cli.main()", *command)


def write_raster(path: Path, pixels: Pixels, width: int, height: int, layout: dict[str, Any]) -> Path:
    """`pixels` in the top left corner and nodata elsewhere. Empty parts are stored too, as in real files."""
    import rasterio

    place = {"crs": CRS, "transform": rasterio.Affine(GSD, 0, WEST, 0, -GSD, NORTH), "nodata": 0}
    with rasterio.open(
        path, "w", "GTiff", width, height, 3, dtype="uint8", compress="deflate", **place, **layout
    ) as file:
        file.write(pixels.transpose(2, 0, 1), window=((0, pixels.shape[0]), (0, pixels.shape[1])))
    return path
