import cv2
import numpy as np
import pytest
import torch

from boxless.core.params.seeds import PseudoParams, SeedParams
from boxless.core.records import Detections
from boxless.models.masks import find_masks
from boxless.models.prompts import RIM, hot_points, windows_about
from boxless.models.seeds import mask_seeds, one_class_each, proposal_seeds, score_masks
from boxless.training.pseudo_labels import select_pseudo_labels, with_anchors

NO_ANCHORS = np.zeros((0, 4), np.float32)
TIGHT = SeedParams(margin=0)


def by_colour(pixels, points):
    """An exact segmenter: each channel paints one level of masks, such as objects and their groups."""
    small = cv2.resize(pixels, (128, 128), interpolation=cv2.INTER_NEAREST_EXACT).transpose(2, 0, 1)
    masks = [(level == level[y, x]) & (level > 0) for x, y in (points * 128).astype(int) for level in small]
    return np.where(masks, 1, -1).astype(np.float32), np.ones(len(masks), np.float32)


def candidates(objects, group=None, size=(32, 32), anchors=NO_ANCHORS):
    pixels, heat = np.zeros((size[1] * 4, size[0] * 4, 3), np.uint8), torch.zeros(size[::-1])
    for number, (x1, y1, x2, y2) in enumerate(objects, 1):
        pixels[4 * y1 : 4 * y2, 4 * x1 : 4 * x2, 0], heat[y1:y2, x1:x2] = number, 1
    if group:
        pixels[4 * group[1] : 4 * group[3], 4 * group[0] : 4 * group[2], 1] = 1
    masks = find_masks([by_colour], pixels, hot_points(heat[None], 24), size)
    return score_masks(masks, heat, np.float32(anchors))


def boxes(seeds):
    return sorted(seeds.boxes.round(2).tolist())


def test_points_are_hot_apart_and_capped():
    heat = torch.zeros(1, 32, 32)
    heat[0, 4:20, 4:20] = 1
    points = hot_points(heat, 10)
    gaps = np.abs(points[:, None] - points).max(2) + 9 * np.eye(10)
    assert gaps.min() >= 2 and 4 < points.min() < points.max() < 20


@pytest.mark.parametrize("size", [(1, 1), (40, 40), (43, 20), (150, 90)])
def test_every_point_gets_one_window_with_room_about_it(size):
    points = (np.random.default_rng(0).random((60, 2)) * size).astype(np.float32)
    seen = []
    for window, own in windows_about(points, size):
        assert (window[:2] >= 0).all() and (window[2:] <= size).all()
        assert (np.maximum(own - RIM, 0) >= window[:2]).all()
        assert (np.minimum(own + RIM, size) <= window[2:]).all()
        seen += own.tolist()
    assert sorted(seen) == sorted(points.tolist())


def test_masks_of_a_large_image_land_on_their_objects():
    objects = [[2, 3, 6, 9], [48, 30, 52, 36], [95, 60, 99, 66]]
    assert boxes(mask_seeds([candidates(objects, size=(100, 70))], 0, TIGHT)[0]) == objects


def test_the_masks_of_every_segmenter_are_kept():
    pixels = np.zeros((128, 128, 3), np.uint8)
    pixels[16:40, 16:32, 0], pixels[16:40, 16:48, 1] = 1, 1
    levels = [
        lambda seen, points, keep=keep: by_colour(seen * keep, points) for keep in np.eye(3, dtype=np.uint8)
    ]
    found = find_masks(levels, pixels, np.float32([[6, 7]]), (32, 32))
    assert found.boxes.tolist() == [[4, 4, 8, 10], [4, 4, 12, 10]]
    assert found.cover.sum(axis=1).tolist() == [24, 48]


def test_the_shape_of_lone_objects_splits_a_group():
    pair = [[4, 4, 8, 10], [8, 4, 12, 10]]
    images = [
        candidates(pair, group=[4, 4, 12, 10]),
        *(candidates([[k, 9, k + 6, 13]]) for k in range(2, 10)),
    ]
    assert boxes(mask_seeds(images, 0, SeedParams(margin=0, shape_power=0))[0]) == [[4, 4, 12, 10]]
    assert boxes(mask_seeds(images, 0, TIGHT)[0]) == pair


@pytest.mark.parametrize("anchors", [[[4, 4, 8, 10], [8, 4, 12, 10]], [[6, 7, 6, 7], [10, 7, 10, 7]]])
def test_anchors_split_the_groups_of_other_images(anchors):
    pair = [[4, 4, 8, 10], [8, 4, 12, 10]]
    plain = candidates(pair, group=[4, 4, 12, 10])
    anchored = candidates(pair, group=[4, 4, 12, 10], anchors=anchors)
    assert len(mask_seeds([plain, plain], 0, TIGHT)[0]) == 1
    assert boxes(mask_seeds([plain, anchored, anchored], 0, TIGHT)[0]) == pair


def test_a_box_that_no_mask_fits_adopts_none():
    cars = [[4, 4, 7, 7], [12, 4, 15, 7], [20, 4, 23, 7]]
    marked = candidates(cars, group=[2, 2, 30, 30], anchors=[[20, 20, 23, 23]])
    assert boxes(mask_seeds([marked], 0, TIGHT)[0]) == cars


def test_the_margin_follows_the_anchors():
    lone = candidates([[10, 10, 14, 14]])
    assert boxes(mask_seeds([lone], 0, SeedParams(margin=0.25))[0]) == [[9, 9, 15, 15]]
    loose = candidates([[10, 10, 14, 14]], anchors=[[9, 9, 15, 15]])
    assert boxes(mask_seeds([lone, loose, loose], 0, TIGHT)[0]) == [[9.5, 9.5, 14.5, 14.5]]


def test_an_image_with_no_mask_has_no_seed():
    assert [len(seeds) for seeds in mask_seeds([candidates([], anchors=[[1, 1, 1, 1]])], 0, TIGHT)] == [0]


def test_seeds_snap_to_proposals_without_a_segmenter():
    heat = torch.zeros(20, 20)
    heat[2:6, 2:6] = heat[10:16, 10:14] = 1
    proposals = np.float32([[2, 2, 6, 6], [10, 10, 14, 16], [2, 2, 14, 16], [10, 10, 14, 13], [0, 15, 4, 19]])
    assert boxes(proposal_seeds(proposals, heat, 0, TIGHT)) == [[2, 2, 6, 6], [10, 10, 14, 16]]


def test_pseudo_labels_are_tagged_and_above_gamma():
    found = Detections(
        np.arange(12, dtype=np.float32).reshape(3, 4), np.float32([0.9, 0.9, 0.5]), np.array([0, 1, 0])
    )
    assert boxes(
        select_pseudo_labels(found, np.array([True, False]), Detections.empty(), PseudoParams(gamma=0.5))
    ) == [[0, 1, 2, 3]]


def test_an_object_is_a_seed_of_the_class_that_claims_it_most():
    left, right = [0, 0, 9, 9], [10, 0, 19, 9]
    seeds = Detections(np.float32([left, right, right]), np.float32([1, 0.7, 0.8]), np.array([0, 0, 1]))
    kept = one_class_each(seeds)
    assert (boxes(kept), kept.labels.tolist()) == ([left, right], [0, 1])
    only_seeds = Detections(np.float32([left, left]), np.ones(2, np.float32), np.array([0, 1]))
    assert len(one_class_each(only_seeds)) == 2


def test_an_anchored_mask_scores_as_the_best_does():
    objects = [[4, 4, 12, 12], [20, 20, 24, 24]]
    plain, marked = (candidates(objects, anchors=given) for given in (NO_ANCHORS, [[22, 22, 22, 22]]))
    assert mask_seeds([plain], 0, TIGHT)[0].scores.min() < 1
    assert mask_seeds([marked], 0, TIGHT)[0].scores.min() == 1


def test_anchor_boxes_replace_the_labels_under_them():
    labels = Detections(np.float32([[0, 0, 9, 9], [20, 0, 29, 9]]), np.ones(2, np.float32), np.array([0, 0]))
    anchors = Detections(np.float32([[0, 0, 12, 12], [5, 5, 5, 5]]), np.ones(2, np.float32), np.array([0, 0]))
    assert boxes(with_anchors(labels, anchors)) == [[0, 0, 12, 12], [20, 0, 29, 9]]


@pytest.mark.parametrize(
    ("box", "label", "stays"),
    [
        ([20, 20, 28, 60], 0, False),  # a part
        ([0, 0, 150, 150], 0, False),  # its group
        ([21, 21, 60, 60], 1, False),  # itself, in another class
        ([20, 20, 28, 60], 1, True),  # a ship in a harbour
        ([50, 20, 90, 60], 0, True),  # a neighbour
    ],
)
def test_an_anchor_box_removes_the_labels_that_it_contradicts(box, label, stays):
    labels = Detections(np.float32([box]), np.ones(1, np.float32), np.array([label]))
    anchor = Detections(np.float32([[20, 20, 60, 60]]), np.ones(1, np.float32), np.array([0]))
    assert boxes(with_anchors(labels, anchor)) == sorted([[20, 20, 60, 60], *[box] * stays])


def test_confirmed_seeds_stay_and_the_rest_go():
    def ships(boxes, scores):
        return Detections(np.float32(boxes), np.float32(scores), np.zeros(len(scores), np.int64))

    seeds = ships([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]], [1, 1, 1])
    found = ships([[0, 0, 12, 10], [20, 0, 30, 10], [60, 0, 70, 10], [0, 0, 25, 12]], [0.4, 0.2, 0.9, 0.8])
    labels = select_pseudo_labels(found, np.array([True]), seeds, PseudoParams(gamma=0.7))
    assert boxes(labels) == [[0, 0, 11, 10], [60, 0, 70, 10]]


def test_a_tag_keeps_its_best_seed_when_nothing_confirms_one():
    seeds = Detections(np.float32([[0, 0, 9, 9], [20, 0, 29, 9]]), np.float32([0.6, 1]), np.array([0, 0]))
    assert boxes(select_pseudo_labels(Detections.empty(), np.array([True]), seeds, PseudoParams())) == [
        [20, 0, 29, 9]
    ]
