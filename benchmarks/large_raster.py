"""`detect` on large GeoTIFFs: its time against the bare network's, and its memory as they grow.

The network is the `fast` preset's with random weights, unless BOXLESS_MODEL names a model folder.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import Any

import numpy as np

import boxless
from benchmarks.harness import Row, Skip, side_by_side
from boxless.core.params import DetectParams
from boxless.core.params.load import apply_overrides
from boxless.core.records import Detections, Pixels, Radiometry
from boxless.data.demo import CLASSES, CRS, GSD, NORTH, WEST, draw_tile
from boxless.data.model_folder import ModelCard, save_model
from boxless.data.rasters import open_raster
from boxless.inference.detector import FROZEN
from boxless.inference.raster_boxes import detect_raster
from boxless.models.backbones import Backbone
from boxless.models.detector import Detector

LAYOUTS = {"tiled": {"tiled": True}, "striped": {"tiled": False, "blockysize": 1}}
IMAGERY = 2000  # the side of the small raster, and of the one patch with data in the large ones
LARGE = 20_000


def measure() -> Iterator[Row]:
    try:
        import rasterio  # noqa: F401
    except ImportError as error:
        raise Skip("needs rasterio") from error
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = Path(os.environ.get("BOXLESS_MODEL") or random_model(folder / "model"))
        pixels = draw_tile(np.random.default_rng(0), IMAGERY, list(CLASSES) * 30)[0].clip(1)
        yield from memory(model, pixels, folder)
        yield speed(boxless.load(model), pixels, folder)


def memory(model: Path, pixels: Pixels, folder: Path) -> Iterator[Row]:
    small = peak_gib(model, write_raster(folder / "small.tif", pixels, IMAGERY, IMAGERY, LAYOUTS["tiled"]))
    for layout, options in LAYOUTS.items():
        large = peak_gib(model, write_raster(folder / f"{layout}.tif", pixels, LARGE, LARGE, options))
        what = f"Memory of `detect`, {LARGE:,} px {layout} GeoTIFF"
        yield Row(what, f"{IMAGERY:,} px", large, small, 1.3, "GiB", within=True, note="99% nodata")
        yield Row(what, "", large, None, 3, "GiB")


def speed(model: boxless.Model, pixels: Pixels, folder: Path) -> Row:
    """From a compressed file to a GeoPackage, against the detector alone on blocks already in memory."""
    strip = np.tile(pixels[:800], (1, 2, 1))
    path = write_raster(folder / "speed.tif", strip, strip.shape[1], len(strip), LAYOUTS["tiled"])
    blocks: list[Pixels] = []

    def remember(block: Pixels) -> Detections:
        blocks.append(block)
        return model.detector(block)

    with open_raster(path, model.card.radiometry) as raster:
        detect_raster(raster, remember, model.detector.block, zoom=model.card.params.scale)
    ours, bare = side_by_side(
        lambda: model.detect(path, out=folder / "speed.gpkg", scale=1),
        lambda: [model.detector(block) for block in blocks],
        repeats=2,
    )
    what = f"`detect` on a {strip.shape[1]:,} x {len(strip)} px GeoTIFF"
    return Row(what, f"the bare network on its {len(blocks)} blocks", ours, bare, 1.25, within=True)


def random_model(folder: Path) -> Path:
    params = apply_overrides(DetectParams(), ["backbone.weights=random"])
    backbone = Backbone(params.backbone, pretrained=False)
    weights = Detector(params, len(CLASSES), backbone.channels).state_dict() | backbone.state_dict(
        prefix=FROZEN
    )
    sizes = {"gsd": GSD, "tile": 400, "largest_side": 400}
    save_model(ModelCard(classes=CLASSES, radiometry=Radiometry(), params=params, **sizes), weights, folder)
    return folder


def peak_gib(model: Path, raster: Path) -> float:
    command = ["detect", model, raster, "--scale", "1", "--out", raster.with_suffix(".gpkg")]
    process = Popen([sys.executable, "-m", "boxless", *command], stderr=DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"boxless detect failed on {raster.name}")
    return usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)


def write_raster(path: Path, pixels: Pixels, width: int, height: int, layout: dict[str, Any]) -> Path:
    """`pixels` in the top left corner and nodata elsewhere. Empty parts are stored too, as in real files."""
    import rasterio

    place = {"crs": CRS, "transform": rasterio.Affine(GSD, 0, WEST, 0, -GSD, NORTH), "nodata": 0}
    with rasterio.open(
        path, "w", "GTiff", width, height, 3, dtype="uint8", compress="deflate", **place, **layout
    ) as file:
        file.write(pixels.transpose(2, 0, 1), window=((0, pixels.shape[0]), (0, pixels.shape[1])))
    return path
