"""Results as GIS files: boxes as polygons in GeoJSON or GeoPackage, and a grid of classes as GeoTIFF."""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import rasterio
lazy from pyogrio.raw import write
lazy from rasterio.warp import transform

from boxless.core.errors import BoxlessError
from boxless.core.files import atomic
from boxless.core.progress import say
from boxless.core.records import Ints
from boxless.data.folders import RESULT_MARK
from boxless.data.tables import boxes_of, rows_by_image

LAYER = "boxless"
LONGITUDE_LATITUDE = "EPSG:4326"

Rings = NDArray[np.float64]  # [N, 5, 2] closed outlines
# Little-endian well-known binary of a polygon with one ring of five points.
_WKB = np.dtype([("order", "u1"), ("head", "<u4", 3), ("ring", "<f8", (5, 2))])


@dataclass(frozen=True)
class Frame:
    """An image's size, and its place on the ground if it has one."""

    width: int
    height: int
    crs: Any = None  # rasterio.crs.CRS
    transform: Any = None  # affine.Affine, from pixel edges to that CRS
    gsd: float | None = None  # metres per pixel

    @property
    def is_placed(self) -> bool:
        return bool(self.crs) and self.transform is not None

    @property
    def is_on_earth(self) -> bool:
        return self.is_placed and bool(self.crs.is_geographic or self.crs.is_projected)


def write_geojson(table: pa.Table, frames: Mapping[str, Frame], path: Path) -> None:
    rings = _rings(table, frames)
    for crs, rows in _rows_by_crs(table, frames).items():
        points = rings[rows].reshape(-1, 2)
        rings[rows] = np.stack(transform(crs, LONGITUDE_LATITUDE, *points.T), axis=1).reshape(-1, 5, 2)
    # In this mode GDAL winds rings anticlockwise and splits them at the antimeridian. Nine places are 0.1 mm.
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "9"}
    with atomic(path) as draft:
        _write_layer(table, rings, draft, LAYER, LONGITUDE_LATITUDE, "GeoJSON", options)


def write_geopackage(table: pa.Table, frames: Mapping[str, Frame], path: Path) -> None:
    """One layer for each CRS among the images."""
    rings, layers = _rings(table, frames), _rows_by_crs(table, frames)
    if len(layers) > 1:
        say(f"{path}: the images have {len(layers)} coordinate systems, so each has a layer of its own")
    with atomic(path) as draft:
        for number, (crs, rows) in enumerate(layers.items(), 1):
            name = LAYER if number == 1 else f"{LAYER}_{number}"
            _write_layer(table.take(rows), rings[rows], draft, name, crs.to_wkt(), "GPKG", {})


def refuse_foreign_layers(path: Path) -> None:
    """A GeoPackage is replaced whole, and people keep a project's every layer in one."""
    # Changes wait in this log while a GIS has the file open, and would be replayed into the new one.
    log = path.with_name(f"{path.name}-wal")
    if log.is_file() and log.stat().st_size:
        raise BoxlessError(
            f"{path}: another program is editing it ({log.name}); close it, or name another file"
        )
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as package:
            names = [name for (name,) in package.execute("SELECT table_name FROM gpkg_contents")]
    except sqlite3.Error:
        return  # no GeoPackage, so no layers to lose
    if foreign := [name for name in names if name.rstrip("_0123456789") != LAYER]:
        raise BoxlessError(f"{path}: writing would destroy its layer {foreign[0]!r}; name another file")


def write_class_raster(
    cells: pa.Table,
    frame: Frame,
    classes: Sequence[str],
    side: tuple[int, int],
    colours: Sequence[tuple[int, int, int]],
    path: Path,
) -> None:
    """One pixel for each cell of `side` (width, height): the class counted from 1, or 0 for none."""
    codes = np.zeros((-(-frame.height // side[1]), -(-frame.width // side[0])), np.uint16)
    columns, rows = (boxes_of(cells)[:, :2] // side).astype(int).T
    codes[rows, columns] = [classes.index(label) + 1 for label in cells["label"].to_pylist()]
    place = {"crs": frame.crs, "transform": frame.transform @ rasterio.Affine.scale(*side)}
    dtype = "uint8" if len(classes) < 256 else "uint16"
    with (
        atomic(path) as draft,
        rasterio.open(draft, "w", "GTiff", *codes.shape[::-1], 1, dtype=dtype, nodata=0, **place) as grid,
    ):
        names = {f"CLASS_{code}": name for code, name in enumerate(classes, 1)}
        grid.update_tags(TIFFTAG_IMAGEDESCRIPTION=RESULT_MARK, **names)
        grid.write_colormap(1, dict(enumerate(colours, 1)))
        grid.write(codes.astype(dtype), 1)  # last, so that the tags lie at the start of the file


def _rings(table: pa.Table, frames: Mapping[str, Frame]) -> Rings:
    """All four corners are mapped, since a rotated raster's boxes are not upright on the ground."""
    rings = boxes_of(table).astype(np.float64)[:, [[0, 1], [0, 3], [2, 3], [2, 1], [0, 1]]]
    for image, rows in rows_by_image(table).items():
        matrix = np.reshape(frames[image].transform[:6], (2, 3))
        rings[rows] = rings[rows] @ matrix[:, :2].T + matrix[:, 2]
    return rings


def _rows_by_crs(table: pa.Table, frames: Mapping[str, Frame]) -> dict[Any, Ints]:
    """A CRS whose images have no box is listed too, so that an empty file still has one."""
    by_image, parts = rows_by_image(table), defaultdict(list)
    for image, frame in frames.items():
        parts[frame.crs].append(by_image.get(image, np.zeros(0, np.int64)))
    return {crs: np.concatenate(rows) for crs, rows in parts.items()}


def _write_layer(
    table: pa.Table, rings: Rings, path: Path, layer: str, crs: str, driver: str, options: dict[str, str]
) -> None:
    polygons = np.empty(len(rings), _WKB)
    polygons["order"], polygons["head"], polygons["ring"] = 1, (3, 1, 5), rings
    shapes = np.array([polygon.tobytes() for polygon in polygons], object)
    fields = [column.to_numpy() for column in table.columns]
    place = {"layer": layer, "driver": driver, "geometry_type": "Polygon", "crs": crs}
    write(path, shapes, fields, table.column_names, layer_options=options, **place)
