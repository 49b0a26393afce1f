import csv
import json
import math
import struct

import numpy as np
import pyarrow as pa
import pyogrio
import pytest
import rasterio
from pycocotools.coco import COCO
from rasterio import CRS, Affine
from rasterio.warp import transform

from boxless.core.errors import BoxlessError
from boxless.data.maps import Frame, refuse_foreign_layers
from boxless.data.results import read_detections, write_results
from boxless.data.tables import DETECTIONS

NAMES = ["=1+1", "+x", "-x", "@x", "'=already", "it's", "'plain", 'a,"b"', "007", "NA", "船", "<script>"]
UTM = Frame(200, 100, CRS.from_epsg(32617), Affine(0.5, 0, 400_000, 0, -0.5, 3_280_000))
PLACES = {
    "projected": UTM,
    "geographic": Frame(200, 100, CRS.from_epsg(4326), Affine(2e-6, 0, 8.5, 0, -1e-6, 47.3)),
    "feet, oblong pixels": Frame(200, 100, CRS.from_epsg(2263), Affine(1, 0, 990_000, 0, -3, 200_000)),
    "northing first": Frame(200, 100, CRS.from_epsg(3035), Affine(1, 0, 4_300_000, 0, -1, 3_200_000)),
    "rotated": Frame(200, 100, UTM.crs, UTM.transform @ Affine.rotation(33)),
    "south up": Frame(200, 100, UTM.crs, Affine(0.5, 0, 400_000, 0, 0.5, 3_280_000)),
}


def table(*rows):
    return pa.Table.from_pylist([dict(zip(DETECTIONS.names, row, strict=True)) for row in rows], DETECTIONS)


def read_map(path, layer=None):
    """Through GDAL: the CRS, each polygon's ring, and the fields."""
    meta, _, shapes, fields = pyogrio.raw.read(path, layer=layer)
    rings = [np.reshape(struct.unpack("<10d", shape[13:]), (5, 2)) for shape in shapes]
    return meta["crs"], rings, dict(zip(meta["fields"], fields, strict=True))


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".json", ".CSV"])
@pytest.mark.parametrize("names", [NAMES, []])
def test_tables_come_back_exactly(tmp_path, suffix, names):
    rng = np.random.default_rng(0)
    rows = table(*[(name, name, rng.random() ** 9, *np.sort(rng.random(4) * 20_000)) for name in names])
    write_results(rows, dict.fromkeys(NAMES, UTM), NAMES, tmp_path / f"out{suffix}")
    assert read_detections(tmp_path / f"out{suffix}").equals(rows)


def test_no_cell_of_a_csv_is_a_formula(tmp_path):
    write_results(table(*[(name, name, 0.5, 1, 2, 3, 4) for name in NAMES]), {}, NAMES, tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text("utf-8").splitlines())
    assert header == ["image", "label", "score", "x1", "y1", "x2", "y2"]
    assert rows[0] == ["'=1+1", "'=1+1", "0.5", "1", "2", "3", "4"]
    assert not [cell for row in rows for cell in row if cell[0] in "=+-@"]


def test_coco_loads_in_pycocotools_with_its_empty_images(tmp_path):
    rows = table(("b", "ship", 0.5, 10, 20, 40, 30))
    write_results(rows, {"a": UTM, "b": UTM}, ["plane", "ship"], tmp_path / "out.json")
    coco = COCO(tmp_path / "out.json")
    (box,) = coco.anns.values()
    assert (box["bbox"], box["area"], box["score"]) == ([10, 20, 30, 10], 300, 0.5)
    assert (coco.imgs[box["image_id"]]["file_name"], coco.cats[box["category_id"]]["name"]) == ("b", "ship")
    assert len(coco.imgs) == 2


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg"])
@pytest.mark.parametrize("place", PLACES)
def test_maps_read_back_through_gdal_land_on_their_pixels(tmp_path, suffix, place):
    frame, path = PLACES[place], tmp_path / f"out{suffix}"
    write_results(table(("a", "船", 0.5, 10, 20, 150, 35)), {"a": frame}, ["船"], path)
    crs, (ring,), fields = read_map(path)
    assert CRS.from_user_input(crs) == (frame.crs if suffix == ".gpkg" else CRS.from_epsg(4326))
    xs, ys = transform(crs, frame.crs, *ring[:4].T)
    rows, columns = rasterio.transform.rowcol(frame.transform, xs, ys, op=lambda value: value)
    corners = sorted(zip(np.round(columns, 2), np.round(rows, 2), strict=True))
    assert corners == [(10, 20), (10, 35), (150, 20), (150, 35)]
    assert (fields["image"][0], fields["label"][0], fields["score"][0]) == ("a", "船", 0.5)


@pytest.mark.parametrize("flip", [1, -1])
def test_geojson_is_longitude_first_and_anticlockwise(tmp_path, flip):
    degree = 6378137 * math.pi / 180  # at the equator of the web Mercator sphere
    frame = Frame(
        9, 9, CRS.from_epsg(3857), Affine(degree / 1000, 0, 10 * degree, 0, flip * degree / 1000, 0)
    )
    write_results(table(("a", "x", 1, 0, 0, 2, 1)), {"a": frame}, ["x"], tmp_path / "out.geojson")
    content = json.loads((tmp_path / "out.geojson").read_text())
    x, y = np.array(content["features"][0]["geometry"]["coordinates"][0]).T
    assert "crs" not in content
    np.testing.assert_allclose([x.min(), x.max(), np.abs(y).max()], [10, 10.002, 0.001], atol=1e-8)
    assert x[:-1] @ y[1:] - x[1:] @ y[:-1] > 0


def test_geojson_splits_a_box_at_the_antimeridian(tmp_path):
    (x,), (y,) = transform("EPSG:4326", "EPSG:32760", [180], [-16.8])
    frame = Frame(200, 100, CRS.from_epsg(32760), Affine(1, 0, x - 50, 0, -1, y))
    write_results(table(("a", "x", 1, 0, 0, 100, 20)), {"a": frame}, ["x"], tmp_path / "out.geojson")
    parts = json.loads((tmp_path / "out.geojson").read_text())["features"][0]["geometry"]["coordinates"]
    assert [np.ptp(np.array(part[0])[:, 0]) < 0.001 for part in parts] == [True, True]


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg"])
def test_no_detections_give_a_valid_empty_map(tmp_path, suffix):
    write_results(table(), {"a": UTM}, ["x"], tmp_path / f"out{suffix}")
    info = pyogrio.read_info(tmp_path / f"out{suffix}")
    assert (info["features"], info["crs"]) == (0, "EPSG:32617" if suffix == ".gpkg" else "EPSG:4326")
    assert [path.name for path in tmp_path.iterdir()] == [f"out{suffix}"]


def test_each_crs_has_its_own_geopackage_layer(tmp_path):
    rows = table(("a", "x", 1, 0, 0, 2, 2), ("b", "x", 1, 0, 0, 2, 2))
    write_results(rows, {"a": UTM, "b": PLACES["geographic"]}, ["x"], tmp_path / "out.gpkg")
    layers = [read_map(tmp_path / "out.gpkg", name) for name in ("boxless", "boxless_2")]
    assert [(crs, rings[0][0].tolist()) for crs, rings, _ in layers] == [
        ("EPSG:32617", [400_000, 3_280_000]),
        ("EPSG:4326", [8.5, 47.3]),
    ]


def test_a_geopackage_with_other_layers_is_protected(tmp_path):
    path = tmp_path / "out.gpkg"
    write_results(table(), {"a": UTM}, ["x"], path)
    refuse_foreign_layers(path)
    pyogrio.raw.write(path, None, [np.array([1])], ["n"], layer="survey")
    with pytest.raises(BoxlessError, match="destroy its layer 'survey'"):
        refuse_foreign_layers(path)


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", "image,label\na,b"), ("a.json", "[]"), ("a.json", "{"), ("a.txt", "")]
)
def test_other_files_are_not_detections(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(BoxlessError, match=name):
        read_detections(tmp_path / name)
