"""Which detections hit an annotated box, by the rules of PASCAL VOC.

Tables have the columns of `data.tables`: DETECTIONS and TRUTH.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit
from numpy.typing import NDArray

from boxless.core.records import Bools, Floats, Ints
from boxless.kernels.boxes import pair_iou

Outcomes = NDArray[np.int8]
HIT, FALSE, IGNORED = 1, 0, -1
MIN_IOU = 0.5  # a hit needs more than this


def match(detections: pa.Table, truth: pa.Table) -> Outcomes:
    """HIT, FALSE or IGNORED for each row of `detections`."""
    order = ranking(detections)
    outcomes = np.empty(len(order), np.int8)
    outcomes[order] = match_in_order(detections, truth, order)
    return outcomes


def counted(truth: pa.Table) -> Bools:
    """The rows that a detector must find: not `difficult`, nor the mark of an empty image."""
    return np.array(pc.and_not(truth["label"].is_valid(), truth["difficult"].fill_null(False)), bool)


def ranking(detections: pa.Table) -> Ints:
    """Rows by falling score. Ties go by image name, then by row, so the order of the images is immaterial."""
    images = codes(detections["image"], pc.unique(detections["image"]).sort())
    by_image = np.argsort(images, kind="stable")
    return np.asarray(by_image[np.argsort(-detections["score"].to_numpy()[by_image], kind="stable")])


def match_in_order(detections: pa.Table, truth: pa.Table, order: Ints) -> Outcomes:
    """The outcomes of the rows `order`. Unannotated images are IGNORED."""
    images, labels = pc.unique(truth["image"]), pc.unique(truth["label"]).drop_null()
    truth_images = codes(truth["image"], images)
    rows = np.argsort(truth_images, kind="stable")
    return _match(
        order,
        (codes(detections["image"], images), codes(detections["label"], labels), corners(detections)),
        (codes(truth["label"], labels)[rows], corners(truth)[rows], counted(truth)[rows]),
        np.searchsorted(truth_images[rows], np.arange(len(images) + 1)),
    )


def codes(names: pa.ChunkedArray, known: pa.Array) -> Ints:
    """Each name's place in `known`, or -1."""
    return np.array(pc.index_in(names, known).fill_null(-1), np.int64)


def corners(table: pa.Table | pa.RecordBatch) -> Floats:
    return np.column_stack([np.asarray(table[edge], np.float32) for edge in ("x1", "y1", "x2", "y2")])


@njit(cache=True, nogil=True)
def _match(
    order: Ints, found: tuple[Ints, Ints, Floats], truth: tuple[Ints, Floats, Bools], starts: Ints
) -> Outcomes:
    images, labels, boxes = found
    true_labels, true_boxes, counts = truth
    outcomes = np.full(len(order), IGNORED, np.int8)
    taken = np.zeros(len(true_boxes), np.bool_)
    for rank, row in enumerate(order):
        if images[row] < 0:
            continue
        best, nearest = MIN_IOU, -1
        for candidate in range(starts[images[row]], starts[images[row] + 1]):
            if true_labels[candidate] == labels[row] >= 0:
                overlap = pair_iou(boxes, row, true_boxes, candidate)
                if overlap > best:
                    best, nearest = overlap, candidate
        if nearest < 0 or taken[nearest]:
            outcomes[rank] = FALSE
        elif counts[nearest]:
            outcomes[rank], taken[nearest] = HIT, True
    return outcomes
