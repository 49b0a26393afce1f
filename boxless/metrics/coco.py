"""COCO's AP, computed by pycocotools."""

import io
from contextlib import redirect_stdout
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from boxless.metrics.matching import codes, corners, counted


def coco_ap(detections: pa.Table, truth: pa.Table, label: str) -> float:
    """One class's AP over IoU 0.5 to 0.95, with 100 boxes an image. `difficult` boxes are COCO's crowds."""
    images = pc.unique(truth["image"]).sort()
    objects = truth.filter(pc.field("label") == label)
    found = detections.filter((pc.field("label") == label) & pc.field("image").isin(images))
    with redirect_stdout(io.StringIO()):  # pycocotools prints as it goes
        evaluation = COCOeval(
            _dataset(objects, images, "iscrowd", (~counted(objects)).tolist()),
            _dataset(found, images, "score", found["score"].to_pylist()),
            "bbox",
        )
        settings = evaluation.params
        settings.areaRng, settings.areaRngLbl, settings.maxDets = settings.areaRng[:1], ["all"], [100]
        evaluation.evaluate()
        evaluation.accumulate()
    return float(evaluation.eval["precision"].mean())


def _dataset(table: pa.Table, images: pa.Array, key: str, values: list[Any]) -> COCO:
    boxes = corners(table).astype(float)
    boxes[:, 2:] -= boxes[:, :2]
    rows = zip(codes(table["image"], images).tolist(), boxes.tolist(), values, strict=True)
    dataset = COCO()
    dataset.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": 1}],
        "annotations": [  # pycocotools reads the id 0 as "no match"
            {"id": row, "image_id": image, "category_id": 1, "bbox": box, "area": box[2] * box[3], key: value}
            for row, (image, box, value) in enumerate(rows, 1)
        ],
    }
    dataset.createIndex()
    return dataset
