"""COCO's AP, computed by pycocotools."""

import io
from contextlib import redirect_stdout

import pyarrow as pa
import pyarrow.compute as pc
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from boxless.metrics.matching import codes, corners


def coco_ap(detections: pa.Table, truth: pa.Table, label: str) -> float:
    """One class's AP over IoU 0.5 to 0.95, with 100 boxes an image. `difficult` boxes are COCO's crowds."""
    of_class = pc.field("label") == label  # a class at a time, since pycocotools keeps a dict for each box
    with redirect_stdout(io.StringIO()):  # it prints as it goes
        datasets = [coco_dataset(table.filter(of_class), truth) for table in (truth, detections)]
        evaluation = COCOeval(*datasets, iouType="bbox")
        evaluation.params.areaRng, evaluation.params.maxDets = evaluation.params.areaRng[:1], [100]
        evaluation.evaluate()
        evaluation.accumulate()
    return float(evaluation.eval["precision"].mean())


def coco_dataset(table: pa.Table, truth: pa.Table) -> COCO:
    """Annotations or detections, with images and classes numbered by their sorted names in `truth`."""
    images, labels = (pc.unique(truth[column]).sort() for column in ("image", "label"))
    image_ids, class_ids = codes(table["image"], images).tolist(), codes(table["label"], labels).tolist()
    boxes = corners(table).astype(float)
    boxes[:, 2:] -= boxes[:, :2]
    key, column = ("score", "score") if "score" in table.column_names else ("iscrowd", "difficult")
    rows = zip(image_ids, class_ids, boxes.tolist(), table[column].to_pylist(), strict=True)
    dataset = COCO()
    dataset.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": label} for label in set(class_ids)],
        "annotations": [  # pycocotools reads the id 0 as "no match"
            {
                "id": row,
                "image_id": image,
                "category_id": label,
                "bbox": box,
                "area": box[2] * box[3],
                key: value,
            }
            for row, (image, label, box, value) in enumerate(rows, 1)
        ],
    }
    dataset.createIndex()
    return dataset
