import numpy as np
import pytest
import torch
from torchvision import ops

from boxless.core.records import Detections
from boxless.kernels.boxes import iou, nms, voted_boxes


def random_boxes(rng, count, field=60):
    corners = rng.integers(-10, field, (count, 2))
    return np.hstack([corners, corners + rng.integers(1, 40, (count, 2))]).astype(np.float32)


def test_iou_by_hand():
    others = np.float32([[0, 0, 2, 2], [1, 1, 3, 3], [2, 0, 4, 2], [1, 1, 1, 1]])
    np.testing.assert_allclose(iou(others[:1], others), [[1, 1 / 7, 0, 0]])
    assert iou(others[3:], others[3:]) == 0
    assert iou(others[:0], others).shape == (0, 4)


@pytest.mark.parametrize("seed", range(4))
def test_iou_and_nms_agree_with_torchvision(seed):
    rng = np.random.default_rng(seed)
    boxes, labels = random_boxes(rng, 300), rng.integers(0, 3, 300)
    scores = rng.permutation(300).astype(np.float32)
    tensors = torch.from_numpy(boxes), torch.from_numpy(scores)
    np.testing.assert_allclose(iou(boxes, boxes[:7]), ops.box_iou(tensors[0], tensors[0][:7]), rtol=1e-6)
    assert nms(boxes, scores, 0.25).tolist() == ops.nms(*tensors, 0.25).tolist()
    by_label = ops.batched_nms(*tensors, torch.from_numpy(labels), 0.25).tolist()
    assert nms(boxes, scores, 0.25, labels).tolist() == by_label
    assert nms(boxes, scores, 0.25, labels, limit=5).tolist() == by_label[:5]


def test_of_tied_scores_the_earlier_row_wins():
    boxes = np.float32([[50, 0, 60, 9], *[[0, 0, 9, 9]] * 40])
    assert nms(boxes, np.float32([0, *[1] * 40]), 0.5).tolist() == [1, 0]


@pytest.mark.parametrize("scores", [(2, 1), (1, 2)])
def test_cover_drops_a_nested_box_that_iou_keeps(scores):
    boxes, scores = np.float32([[0, 0, 10, 10], [8, 0, 11, 2]]), np.float32(scores)  # 2/3 of the small one
    assert len(nms(boxes, scores, 0.3, max_cover=0.7)) == 2
    assert nms(boxes, scores, 0.3, max_cover=0.6).tolist() == [scores.argmax()]


def test_nms_of_nothing():
    assert nms(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), 0.5).tolist() == []


def test_voting_by_hand():
    boxes = np.float32([[0, 0, 10, 10], [0, 0, 14, 10], [0, 0, 12, 10], [8, 0, 18, 10]])
    found = Detections(boxes, np.float32([0.75, 0.25, 0.5, 0.5]), np.array([0, 0, 1, 0]))
    assert voted_boxes(found[:1], found, 0.5).tolist() == [[0, 0, 11, 10]]
    assert voted_boxes(found[:1], found, 1).tolist() == [[0, 0, 10, 10]]


@pytest.mark.parametrize("least_iou", [0, 0.1, 0.45, 0.7])
def test_no_voter_is_missed(least_iou):
    rng = np.random.default_rng(0)
    boxes = random_boxes(rng, 600) + rng.random((600, 4), np.float32) / 2
    found = Detections(boxes, rng.random(600, np.float32), rng.integers(2, size=600))
    overlaps = ops.box_iou(torch.from_numpy(boxes), torch.from_numpy(boxes)).numpy()
    weights = (overlaps > least_iou) * (found.labels[:, None] == found.labels) * found.scores
    expected = weights @ boxes / weights.sum(1, keepdims=True)
    np.testing.assert_allclose(voted_boxes(found, found, least_iou), expected, atol=1e-3)
