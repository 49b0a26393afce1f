"""Eq. 5 and 8 to 13, SPC and the rebuilt proposals, on cases worked by hand."""

from math import exp, log

import numpy as np
import pytest
import torch

from boxless.core.params.paper import IprParams, PbclParams
from boxless.models.ipr import Clusters, find_clusters, rebuild_proposals, similarity
from boxless.models.pbcl import contrastive_loss, draw_samples

# Two look-alike ships far apart, each with two boxes, and a patch of water.
BOXES = torch.tensor([[0, 0, 4, 4], [0, 0, 4, 3], [20, 20, 24, 24], [20, 20, 24, 23], [8, 8, 12, 12.0]])
FEATURES = torch.tensor([[1, 0], [2, 0], [0.96, 0.28], [0.96, 0.28], [0, 1]])
SCORES = torch.tensor([[0.2], [0.4], [0.3], [0.1], [1e-6]])


def clusters_of(scores=SCORES, **changes):
    clusters = find_clusters(FEATURES, BOXES, scores, IprParams(**changes))
    return {
        (int(t), int(c)): np.flatnonzero(m).tolist()
        for t, c, m in zip(clusters.tags, clusters.centres, clusters.members, strict=True)
    }


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, 0.6 + 0.1 * (1 / 3 - 1 / 13)),
        ({"spatial_term": False}, 0.6),
        ({"feature_term": False}, 1 / 3 - 1 / 13),
    ],
)
def test_similarity(changes, expected):
    # IoU 2 / 6; the centres are 1 apart; the enclosing box is 3 by 2.
    a, b = torch.tensor([[0, 0, 2, 2.0]]), torch.tensor([[1, 0, 3, 2.0]])
    value = similarity(torch.tensor([[2, 0.0]]), a, torch.tensor([[3, 4.0]]), b, IprParams(**changes))
    assert value.item() == pytest.approx(expected)


def test_the_spatial_term_tells_look_alikes_apart():
    assert clusters_of() == {(0, 1): [0, 1], (0, 2): [2, 3]}  # across ships 0.96 - 0.07 < tau
    assert clusters_of(spatial_term=False) == {(0, 1): [0, 1, 2, 3]}


def test_psi_and_the_caps_end_a_class():
    assert clusters_of(psi=0)[0, 4] == [4]
    assert (
        clusters_of(psi=0.35) == clusters_of(max_clusters=1) == clusters_of(candidates=1) == {(0, 1): [0, 1]}
    )
    assert clusters_of(psi=0.5) == {}


def test_a_centre_joins_its_own_cluster_and_every_class_starts_afresh():
    assert clusters_of(tau=2, max_clusters=2) == {(0, 1): [1], (0, 2): [2]}
    assert clusters_of(SCORES.expand(5, 2), max_clusters=1) == {(0, 1): [0, 1], (1, 1): [0, 1]}


@pytest.mark.parametrize("seed", range(5))
def test_clusters_equal_algorithm_one_run_on_all_pairs(seed):
    torch.manual_seed(seed)
    features, scores = torch.randn(60, 3), torch.rand(60, 2)
    boxes = torch.rand(60, 2, 2).sort(dim=1).values.flatten(1)
    params = IprParams(psi=0.2, max_clusters=60)
    pairs, expected = similarity(features, boxes, features, boxes, params), []
    for column in scores.T.tolist():
        left = set(range(60))
        while left and column[centre := max(left, key=column.__getitem__)] >= params.psi:
            expected.append(sorted(row for row in left if pairs[centre, row] > params.tau))
            left -= set(expected[-1])
    assert [
        np.flatnonzero(row).tolist() for row in find_clusters(features, boxes, scores, params).members
    ] == expected


def test_rebuilt_proposals_box_the_bright_parts_inside_a_cluster():
    saliency = np.full((2, 12, 16), -3, np.float32)
    saliency[1, 2:5, 3:7] = 4
    saliency[1, 3, 4] = -3  # a hole gives no box
    saliency[1, 6:12, 8:14] = 5  # runs out of the rectangle
    saliency[1, 7, 2] = 5  # too small
    boxes = np.float32([[1, 1, 6, 6], [4, 4, 10.5, 9], [0, 0, 16, 12]])
    members = np.array([[True, True, False]] * 3)
    clusters = Clusters(np.array([0, 0, 0]), np.array([1, 1, 0]), members, np.zeros((3, 3), np.float32))
    for upsample in (1, 2):
        rebuilt = rebuild_proposals(clusters, boxes, saliency, 2, upsample)
        assert rebuilt.tolist() == [[3, 2, 7, 5], [8, 6, 11 if upsample == 1 else 10.5, 9]]


def test_samples_follow_the_clusters_delta_and_equation_twelve():
    members = np.zeros((3, 10), bool)
    members[0, :2] = members[1, 2:7] = members[2, 7] = True  # 8 and 9 are in no cluster
    alike = members.astype(np.float32)
    alike[1, 7] = 0.5
    clusters = Clusters(np.array([0, 2, 7]), np.zeros(3, np.int64), members, alike)
    partners = set()
    for seed in range(30):
        samples = draw_samples(clusters, PbclParams(), np.random.default_rng(seed))
        assert samples.centres.tolist() == [0, 2]  # the third has no partner
        first, second = (row[used].tolist() for row, used in zip(samples.others, samples.used, strict=True))
        assert first[0] == 1
        assert len(set(first[1:]) & {2, 3, 4, 5, 6, 7}) == len(first) - 1 == 2  # as many as its members
        assert sorted(second[1:]) == [0, 1]
        partners.add(second[0])
    assert partners == {3, 4, 5, 6}
    assert draw_samples(clusters, PbclParams(negatives=1), np.random.default_rng(0)).used.shape == (2, 2)
    assert len(draw_samples(clusters, PbclParams(delta=-1), np.random.default_rng(0))) == 0


def test_contrastive_loss_is_averaged_over_all_clusters():
    similarities = torch.tensor([[1.0, 0.5, 0.0], [0.5, 0.0, 9.0]])
    used = torch.tensor([[True, True, True], [True, True, False]])
    expected = -log(exp(2) / (exp(2) + exp(1) + 1)) - log(exp(1) / (exp(1) + 1))
    assert contrastive_loss(similarities, used, 3, kappa=0.5).item() == pytest.approx(expected / 3)
