"""Per-class scores of a detector, from 0 to 1, over tables with the columns of `data.tables`.

Only the images in `truth` are scored, and only the classes with an object there that counts.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boxless.kernels.boxes import iou
from boxless.metrics.coco import coco_ap
from boxless.metrics.curves import Curve
from boxless.metrics.matching import HIT, IGNORED, MIN_IOU, codes, corners, counted, match_in_order, ranking

ByClass = dict[str, float]


def of_images(table: pa.Table, images: Iterable[str]) -> pa.Table:
    return table.filter(pc.is_in(table["image"], pa.array(list(images), pa.string())))


def voc_curves(detections: pa.Table, truth: pa.Table) -> dict[str, Curve]:
    positives = Counter(truth.filter(counted(truth))["label"].to_pylist())
    names = sorted(positives)
    order = ranking(detections)
    outcomes = match_in_order(detections, truth, order)
    labels = np.where(
        outcomes == IGNORED, -1, codes(detections["label"], pa.array(names, pa.string()))[order]
    )
    return {
        name: Curve.from_ranked(outcomes[labels == label] == HIT, positives[name])
        for label, name in enumerate(names)
    }


def average_precisions(detections: pa.Table, truth: pa.Table) -> dict[str, ByClass]:
    """The three kinds of AP, under their names in metrics.json."""
    detections = detections.filter(pc.is_in(detections["image"], pc.unique(truth["image"])))
    curves = voc_curves(detections, truth)
    return {
        "map_voc07": {name: curve.ap_voc07() for name, curve in curves.items()},
        "map_all_points": {name: curve.ap_all_points() for name, curve in curves.items()},
        "map_coco": {name: coco_ap(detections, truth, name) for name in curves},
    }


def corloc(detections: pa.Table, truth: pa.Table) -> ByClass:
    """The share of the images with a class in which its top detection, IGNORED ones aside, is a hit."""
    order = ranking(detections)
    outcomes = match_in_order(detections, truth, order)
    ranked = detections.select(["image", "label"]).take(order).append_column("hit", pa.array(outcomes == HIT))
    pairs = ranked.filter(outcomes != IGNORED).group_by(["image", "label"], use_threads=False)
    tops = pairs.aggregate([("hit", "first")])
    hits = Counter(tops.filter(tops["hit_first"])["label"].to_pylist())
    shown = truth.filter(counted(truth)).group_by(["image", "label"]).aggregate([])
    return {name: hits[name] / count for name, count in Counter(shown["label"].to_pylist()).items()}


def proposal_recall(proposals: Iterable[pa.RecordBatch], truth: pa.Table) -> ByClass:
    """The share of objects that some proposal would hit. Batches keep a large table out of memory."""
    objects = truth.filter(counted(truth))
    boxes = corners(objects)
    rows_of = defaultdict(list)
    for row, image in enumerate(objects["image"].to_pylist()):
        rows_of[image].append(row)
    covered = np.zeros(len(objects), bool)
    for batch in proposals:
        runs = pc.run_end_encode(batch["image"])
        candidates = np.split(corners(batch), runs.run_ends.to_numpy())
        for image, run in zip(runs.values.to_pylist(), candidates, strict=False):
            for row in rows_of.get(image, ()):
                covered[row] = covered[row] or iou(boxes[row, None], run).max() > MIN_IOU
    labels = objects["label"].to_pylist()
    hits = Counter(objects["label"].filter(covered).to_pylist())
    return {name: hits[name] / count for name, count in Counter(labels).items()}


def tag_curves(scores: pa.Table, tags: Mapping[str, Sequence[str]]) -> dict[str, Curve]:
    """How well each class's score ranks the images of `tags`, for the classes that one of them shows."""
    scores = of_images(scores, tags)
    curves = {}
    for name in sorted(pc.unique(scores["label"]).to_pylist()):
        rows = scores.filter(pc.field("label") == name)
        present = np.array([name in tags[image] for image in rows["image"].to_pylist()])
        if present.any():
            curves[name] = Curve.from_scores(rows["score"].to_numpy(), present)
    return curves


def summarise(figures: Mapping[str, ByClass]) -> dict[str, Any]:
    """Each figure's mean over its classes, then "classes" with their own, all from 0 to 100."""
    means = {key: _percent(fmean(values.values())) for key, values in figures.items() if values}
    names = sorted({name for values in figures.values() for name in values})
    classes = {
        name: {key: _percent(values[name]) for key, values in figures.items() if name in values}
        for name in names
    }
    return {**means, "classes": classes}


def _percent(share: float) -> float:
    return round(100 * share, 4)
