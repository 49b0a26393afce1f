"""The Parquet tables, each with one versioned schema, and their per-image views."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from boxless.core.errors import BoxlessError
from boxless.core.files import atomic
from boxless.core.records import Detections, Floats, Ints

VERSION = 1
EDGES = ("x1", "y1", "x2", "y2")


def _schema(kind: str, **columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns, metadata={"boxless.table": kind, "boxless.version": str(VERSION)})


_TEXT, _FLOAT = pa.string(), pa.float32()
_BOX = dict.fromkeys(EDGES, _FLOAT)

# `path` starts at the project folder; `gsd` is metres per pixel, null without a georeference.
IMAGES = _schema(
    "images", image=_TEXT, path=_TEXT, digest=_TEXT, width=pa.int32(), height=pa.int32(), gsd=pa.float64()
)
TAGS = _schema("tags", image=_TEXT, split=_TEXT, tags=pa.list_(_TEXT))
# An annotated image that shows no object has one row with a null label.
TRUTH = _schema("truth", image=_TEXT, label=_TEXT, **_BOX, difficult=pa.bool_())
PROPOSALS = _schema("proposals", image=_TEXT, **_BOX)
DETECTIONS = _schema("detections", image=_TEXT, label=_TEXT, score=_FLOAT, **_BOX)
CLASS_SCORES = _schema("classes", image=_TEXT, label=_TEXT, score=_FLOAT)


def write_table(table: pa.Table, path: Path) -> None:
    with atomic(path) as draft:
        pq.write_table(table, draft, compression="zstd")


def read_table(path: Path, schema: pa.Schema) -> pa.Table:
    try:
        table = pq.read_table(path)
        version = int((table.schema.metadata or {}).get(b"boxless.version", VERSION))
        if version > VERSION:
            raise BoxlessError(f"{path}: table format {version} is newer than this boxless reads; upgrade it")
        return table.select(schema.names).cast(schema)
    except (OSError, KeyError, pa.ArrowException) as error:
        raise BoxlessError(f"{path}: not a table with columns {', '.join(schema.names)}: {error}") from error


def boxes_of(table: pa.Table) -> Floats:
    return np.stack([table[edge].to_numpy() for edge in EDGES], axis=1).astype(np.float32, copy=False)


def rows_by_image(table: pa.Table) -> dict[str, Ints]:
    """Each image's row numbers, in the table's order."""
    names = pc.unique(table["image"])
    codes = pc.index_in(table["image"], names).to_numpy()
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(names.to_pylist(), groups, strict=False))  # an empty table splits into one group


def proposals_by_image(table: pa.Table) -> dict[str, Floats]:
    boxes = boxes_of(table)
    return {image: boxes[rows] for image, rows in rows_by_image(table).items()}


def detections_by_image(table: pa.Table, classes: Sequence[str]) -> dict[str, Detections]:
    """Rows of other classes are left out, and so are images with no row."""
    labels = pc.index_in(table["label"], pa.array(classes, _TEXT))
    table = table.filter(labels.is_valid())
    found = Detections(
        boxes_of(table), table["score"].to_numpy(), labels.drop_null().to_numpy().astype(np.int64)
    )
    return {image: found[rows] for image, rows in rows_by_image(table).items()}


def proposals_table(proposals: Mapping[str, Floats]) -> pa.Table:
    boxes = np.concatenate([np.zeros((0, 4), np.float32), *proposals.values()])
    images = _repeat(list(proposals), [len(each) for each in proposals.values()])
    return pa.table([images, *np.ascontiguousarray(boxes.T)], schema=PROPOSALS)


def detections_table(detections: Mapping[str, Detections], classes: Sequence[str]) -> pa.Table:
    found = Detections.join(list(detections.values()))
    images = _repeat(list(detections), [len(each) for each in detections.values()])
    labels = pa.array(classes, _TEXT).take(found.labels)
    return pa.table([images, labels, found.scores, *np.ascontiguousarray(found.boxes.T)], schema=DETECTIONS)


def class_scores_table(scores: Mapping[str, Floats], classes: Sequence[str]) -> pa.Table:
    """One row per image and class, from each image's [C] scores."""
    images = _repeat(list(scores), [len(classes)] * len(scores))
    values = np.concatenate([np.zeros(0, np.float32), *scores.values()])
    return pa.table([images, pa.array(list(classes) * len(scores), _TEXT), values], schema=CLASS_SCORES)


def _repeat(names: list[str], counts: list[int]) -> pa.Array:
    return pa.array(names, _TEXT).take(np.repeat(np.arange(len(names)), counts))
