"""Eq. 1, 2 and 14 to 16 and both miners, on cases worked by hand."""

from math import log

import pytest
import torch
from torchvision import ops

from boxless.models import losses, overlap
from boxless.models.miners import all_background, assign, mine_oicr, mine_pcl

# The second box overlaps the first by 0.8, the third by 0.25, and the fourth not at all.
BOXES = torch.tensor([[0, 0, 10, 10], [0, 0, 10, 8], [6, 0, 16, 10], [50, 50, 60, 60.0]])
SCORES = torch.tensor([[[0.5, 0.0], [0.2, 0.1], [0.1, 0.1], [0.0, 0.3]]])
PROBS = torch.tensor([[[0.8, 0.1, 0.1], [0.4, 0.1, 0.5], [0.25, 0.25, 0.5], [0.1, 0.7, 0.2]]])
FIRST, BOTH = torch.tensor([0]), torch.tensor([0, 1])


def test_overlaps_equal_torchvision():
    corners = torch.rand(30, 2, 2, generator=torch.Generator().manual_seed(0)).sort(dim=1).values
    boxes = corners.flatten(1) * 100
    torch.testing.assert_close(overlap.iou(boxes[:, None], boxes), ops.box_iou(boxes, boxes))
    torch.testing.assert_close(
        overlap.distance_iou(boxes[:, None], boxes), ops.distance_box_iou(boxes, boxes)
    )


def test_mil_loss_sums_over_classes_and_stays_finite():
    assert losses.mil_loss(SCORES[0], torch.tensor([1, 0])).item() == pytest.approx(-log(0.8) - log(0.5))
    assert losses.mil_loss(torch.tensor([[0.0, 1]]), torch.tensor([1, 0])).item() == pytest.approx(
        27.6, abs=0.1
    )


def test_oicr_labels_come_from_each_tagged_class_and_each_head():
    swapped = SCORES.flip(1)
    targets = assign(BOXES, mine_oicr(BOXES, torch.cat([SCORES, swapped]), BOTH), 2, ignore_iou=0)
    assert targets.labels.tolist() == [[0, 0, 2, 1], [1, 1, 2, 0]]
    assert targets.weights.flatten().tolist() == pytest.approx([0.5, 0.5, 0.5, 0.3, 0.3, 0.3, 0.3, 0.5])


@pytest.mark.parametrize(("ignore_iou", "far_term"), [(0, log(0.2)), (0.1, 0)])
def test_oicr_loss(ignore_iou, far_term):
    targets = assign(BOXES, mine_oicr(BOXES, SCORES, FIRST), 2, ignore_iou)
    expected = -0.5 * (log(0.8) + log(0.4) + log(0.5) + far_term) / 4
    assert losses.oicr_loss(PROBS.log(), targets).tolist() == pytest.approx([expected])


def test_pcl_loss_takes_the_log_of_a_clusters_mean():
    targets = assign(BOXES, mine_oicr(BOXES, SCORES, BOTH), 2, ignore_iou=0)
    expected = -(0.5 * 2 * log(0.6) + 0.5 * log(0.5) + 0.3 * log(0.7)) / 4
    assert losses.pcl_loss(PROBS.log(), targets).tolist() == pytest.approx([expected])


def test_pcl_finds_two_ships_by_their_best_connected_boxes_where_oicr_finds_one():
    # Only the middle of the first three is linked to both others. The last two score too low.
    lefts = torch.tensor([0, 3, 6, 40, 70, 90.0])
    boxes = torch.stack([lefts, 0 * lefts, lefts + 10, 0 * lefts + 10], dim=1)
    scores = torch.tensor([0.9, 0.8, 0.8, 0.85, 0.4, 0.0]).view(1, 6, 1)
    seeds = mine_pcl(boxes, scores, FIRST)
    assert seeds.boxes[0, :2].tolist() == boxes[[1, 3]].tolist()
    assert seeds.scores[0].tolist() == pytest.approx([0.9, 0.85, 0, 0, 0])
    assert assign(boxes, seeds, 1, 0).labels.tolist() == [[0, 0, 0, 0, 1, 1]]
    assert assign(boxes, mine_oicr(boxes, scores, FIRST), 1, 0).labels.tolist() == [[0, 0, 1, 1, 1, 1]]


def test_pcl_mines_a_bag_of_one_box():
    assert mine_pcl(BOXES[:1], SCORES[:, :1], FIRST).scores.tolist() == [[0.5, 0, 0, 0, 0]]


def test_pseudo_label_loss_skips_low_overlaps_and_sums_over_heads():
    nearest, confidences = losses.pseudo_label_targets(BOXES, BOXES[[3, 0]], torch.tensor([0.75, 0.9]))
    assert confidences.tolist() == pytest.approx([0.9, 0.9, 0, 0.75])
    labels, weights = torch.tensor([1, 0])[nearest], torch.tensor([[0.5, 0.5, 0.5, 0.2], [1, 1, 1, 1]])
    near, far = 0.9 * (log(0.8) + log(0.4)), 0.75 * log(0.7)
    loss = losses.pseudo_label_loss(PROBS.log().expand(2, 4, 3), labels, confidences, weights)
    assert loss.item() == pytest.approx(-(0.5 * near + 0.2 * far) / 4 - (near + far) / 4)


@pytest.mark.parametrize("loss", [losses.oicr_loss, losses.pcl_loss])
def test_an_empty_image_is_background_at_the_weight_of_its_best_score(loss):
    expected = -0.5 * (log(0.1) + 2 * log(0.5) + log(0.2)) / 4
    assert loss(PROBS.log(), all_background(SCORES)).tolist() == pytest.approx([expected])
