"""VOC AP of a million generated detections on 12,000 images, against pycocotools at one IoU."""

import io
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from statistics import fmean

import numpy as np
import pyarrow as pa
from pycocotools.cocoeval import COCOeval

from benchmarks.harness import Row, seconds, side_by_side
from boxless.data.tables import DETECTIONS, TRUTH
from boxless.metrics.coco import coco_dataset
from boxless.metrics.detection import voc_curves

IMAGES, CLASSES, OBJECTS, FOUND = 12_000, 20, 120_000, 1_000_000


def measure() -> Iterator[Row]:
    detections, truth = _generate()
    (ours,) = side_by_side(
        lambda: [curve.ap_voc07() for curve in voc_curves(detections, truth).values()],
        clock=time.process_time,
    )
    with redirect_stdout(io.StringIO()):
        peer = COCOeval(coco_dataset(truth, truth), coco_dataset(detections, truth), "bbox")
        # Only the work that VOC asks for, and with its input already loaded and indexed.
        peer.params.iouThrs, peer.params.areaRng, peer.params.maxDets = [0.5], peer.params.areaRng[:1], [100]
        theirs = seconds(lambda: (peer.evaluate(), peer.accumulate()), time.process_time)
    our_ap = fmean(curve.sampled(100).mean() for curve in voc_curves(detections, truth).values())
    note = f"101-point AP {100 * our_ap:.2f} against {100 * peer.eval['precision'].mean():.2f}"
    yield Row("VOC AP of 1 million detections", "pycocotools at one IoU", ours, theirs, 5, note=note)


def _generate() -> tuple[pa.Table, pa.Table]:
    """Two classes to an image. Detections are moved copies of objects, and score less the further off."""
    rng = np.random.default_rng(0)
    images = np.arange(OBJECTS) % IMAGES
    labels = (images + rng.integers(0, 2, OBJECTS)) % CLASSES
    corners = rng.uniform(0, 700, (OBJECTS, 2))
    boxes = np.hstack([corners, corners + rng.uniform(30, 100, (OBJECTS, 2))])
    names = (
        pa.array([f"{image:05}.jpg" for image in images]),
        pa.array([f"class {label}" for label in labels]),
    )
    copied = rng.integers(0, OBJECTS, FOUND)
    shifts = rng.normal(0, 25, (FOUND, 2))
    scores = np.exp(-np.hypot(*shifts.T) / 25) * rng.random(FOUND)
    moved = boxes[copied] + np.tile(shifts, 2)
    return (
        pa.table([*(column.take(copied) for column in names), scores, *moved.T], schema=DETECTIONS),
        pa.table([*names, *boxes.T, np.zeros(OBJECTS, bool)], schema=TRUTH),
    )
