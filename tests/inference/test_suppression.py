import numpy as np
import pytest

from boxless.core.params.detection import PredictParams
from boxless.core.records import Detections
from boxless.inference.suppression import suppress
from boxless.kernels.boxes import iou

SOFT = PredictParams(soft=True, nms=0.25, vote=1)


def found(*rows):
    table = np.float32(rows).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64))


def test_a_score_halves_at_the_threshold_and_falls_with_its_square():
    boxes = found(
        [0, 0, 10, 10, 0.9, 0],
        [6, 0, 16, 10, 0.8, 0],  # IoU 1/4 with the first
        [0, 0, 5, 10, 0.64, 0],  # IoU 1/2
        [0, 0, 10, 9, 0.85, 0],  # the same box again
        [0, 0, 10, 10, 0.3, 1],
    )
    kept = suppress(boxes, SOFT, 10)
    assert kept.scores == pytest.approx([0.9, 0.4, 0.3, 0.04]) and kept.labels.tolist() == [0, 0, 1, 0]
    assert len(suppress(boxes, SOFT, 2)) == 2 and not len(suppress(found(), SOFT, 2))


def test_a_box_that_was_lowered_no_longer_lowers_better_ones():
    kept = suppress(found([0, 0, 10, 10, 0.9, 0], [6, 0, 16, 10, 0.8, 0], [12, 0, 22, 10, 0.7, 0]), SOFT, 10)
    assert kept.scores == pytest.approx([0.9, 0.7, 0.2]) and kept.boxes[:, 0].tolist() == [0, 12, 6]


def test_no_two_boxes_on_a_map_overlap_by_more_than_the_threshold():
    rng = np.random.default_rng(0)
    corners = rng.random((500, 2)) * 100
    boxes = found(*np.c_[corners, corners + 10 + rng.random((500, 2)) * 20, rng.random(500), np.zeros(500)])
    kept = suppress(boxes, SOFT, 500)
    shown = kept[kept.scores > 0.5]
    assert len(shown) > 10 and len(suppress(shown, PredictParams(nms=0.25), 500)) == len(shown)


def test_a_crowd_keeps_its_weaker_objects():
    rng = np.random.default_rng(0)
    objects = np.float32([[x, y, x + 20, y + 30] for x in range(0, 360, 36) for y in range(0, 378, 42)])
    boxes = objects.repeat(15, axis=0) + rng.normal(size=(1350, 4)) * [3, 4.5, 3, 4.5]
    scores = rng.uniform(0.6, 1, 90).repeat(15) * (iou(boxes, objects).max(1) / 0.55).clip(max=1) ** 2
    kept = suppress(found(*np.c_[boxes, scores, np.zeros(1350)]), PredictParams(soft=True), 100)
    assert (iou(objects, kept.boxes[kept.scores > 0.5]).max(1) > 0.5).all()
