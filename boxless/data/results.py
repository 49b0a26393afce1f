"""Detections and classes in the format that a file's suffix names."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from boxless.core.errors import BoxlessError
from boxless.core.files import write_text
from boxless.data.folders import RESULT_MARK
from boxless.data.maps import Frame, write_geojson, write_geopackage
from boxless.data.spreadsheet import unescape_text, write_csv
from boxless.data.tables import DETECTIONS, EDGES, read_table, write_table

TABLE_SUFFIXES = (".parquet", ".csv")
COCO_SUFFIX = ".json"
MAP_SUFFIXES = (".geojson", ".gpkg")
GRID_SUFFIXES = (".tif", ".tiff")
DETECTION_SUFFIXES = (*TABLE_SUFFIXES, COCO_SUFFIX, *MAP_SUFFIXES)
CLASS_SUFFIXES = (*TABLE_SUFFIXES, *MAP_SUFFIXES, *GRID_SUFFIXES)


def is_map(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in MAP_SUFFIXES + GRID_SUFFIXES


def write_results(table: pa.Table, frames: Mapping[str, Frame], classes: Sequence[str], path: Path) -> None:
    """`frames` lists every image that was searched, with a box or not."""
    match path.suffix.lower():
        case ".parquet":
            write_table(table, path)
        case ".csv":
            write_csv(table, path)
        case ".json":
            write_coco(table, frames, classes, path, RESULT_MARK)
        case ".geojson":
            write_geojson(table, frames, path)
        case ".gpkg":
            write_geopackage(table, frames, path)
        case suffix:
            raise ValueError(f"no writer for {suffix!r}")


def write_coco(
    table: pa.Table, frames: Mapping[str, Frame], classes: Sequence[str], path: Path, description: str
) -> None:
    """A whole dataset whose annotations carry scores. Ids count from 1."""
    image_ids = {name: number for number, name in enumerate(frames, 1)}
    class_ids = {name: number for number, name in enumerate(classes, 1)}
    annotations = []
    for number, row in enumerate(table.to_pylist(), 1):
        width, height = row["x2"] - row["x1"], row["y2"] - row["y1"]
        annotations.append(
            {
                "id": number,
                "image_id": image_ids[row["image"]],
                "category_id": class_ids[row["label"]],
                "bbox": [row["x1"], row["y1"], width, height],
                "area": width * height,
                "iscrowd": 0,
                "segmentation": [],
                "score": row["score"],
            }
        )
    dataset = {
        "info": {"description": description},
        "licenses": [],
        "images": [
            {"id": image_ids[name], "file_name": name, "width": frame.width, "height": frame.height}
            for name, frame in frames.items()
        ],
        "categories": [{"id": number, "name": name} for name, number in class_ids.items()],
        "annotations": annotations,
    }
    write_text(json.dumps(dataset) + "\n", path)


def read_detections(path: Path) -> pa.Table:
    """A Parquet, CSV or COCO file such as `write_results` makes."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return read_table(path, DETECTIONS)
    if suffix not in (".csv", COCO_SUFFIX):
        raise BoxlessError(f"{path}: detections are read from .parquet, .csv or COCO .json files")
    try:
        if suffix == COCO_SUFFIX:
            return _from_coco(json.loads(path.read_bytes()))
        options = pyarrow.csv.ConvertOptions(column_types=DETECTIONS, include_columns=DETECTIONS.names)
        return unescape_text(pyarrow.csv.read_csv(path, convert_options=options).cast(DETECTIONS))
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        wanted = (
            "a COCO dataset with images, categories and scored annotations"
            if suffix == COCO_SUFFIX
            else f"a table with columns {', '.join(DETECTIONS.names)}"
        )
        raise BoxlessError(f"{path}: not {wanted}: {error}") from error


def _from_coco(dataset: dict[str, Any]) -> pa.Table:
    images = {image["id"]: image["file_name"] for image in dataset["images"]}
    classes = {category["id"]: category["name"] for category in dataset["categories"]}
    rows = []
    for each in dataset["annotations"]:
        x, y, width, height = each["bbox"]
        row = {
            "image": images[each["image_id"]],
            "label": classes[each["category_id"]],
            "score": each["score"],
        }
        rows.append(row | dict(zip(EDGES, (x, y, x + width, y + height), strict=True)))
    return pa.Table.from_pylist(rows, DETECTIONS)
