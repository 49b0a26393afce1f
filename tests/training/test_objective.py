"""The detector's loss as a whole, its augmented bags, and its test-time views."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from boxless.core.errors import RunError
from boxless.core.params.detection import StageParams
from boxless.core.params.load import apply_overrides
from boxless.core.records import Detections
from boxless.flows.presets import load_preset
from boxless.inference.scoring import score_proposals
from boxless.kernels.geometry import flip_boxes
from boxless.kernels.roi_pool import max_roi_pool
from boxless.metrics.sizes import size_histogram
from boxless.models.detector import Detector
from boxless.models.device import Compute
from boxless.models.wsddn import ContrastBranch, stream_width, two_stream_scores
from boxless.training.bags import Bag, merge_equal_rois, random_view
from boxless.training.log import Log
from boxless.training.objective import detection_loss

CPU = torch.device("cpu")
LIVE = ["ipr.enabled=true", "pbcl.enabled=true", "ipr.tau=0.6", "pbcl.delta=0.6", "backbone.weights=random"]
SETTINGS = {
    "paper-nwpu": ["backbone.name=test_vgg", "ipr.tau=1.0", "pbcl.delta=0.98", "predict.sizes=[96, 128]"],
    "paper-lite": [],
    "fast": [],
}


def detector_and_bag(preset, *overrides):
    torch.manual_seed(0)
    detector = Detector(
        apply_overrides(load_preset(preset), [*LIVE, *SETTINGS[preset], *overrides]), 3, 8
    ).eval()
    if detector.heatmap:
        torch.nn.init.normal_(detector.heatmap.weight)
    coarse = torch.rand(1, 3 if detector.backbone else 8, 6, 6)
    smooth = torch.nn.functional.interpolate(coarse, 128 if detector.backbone else 16, mode="bilinear")[
        0
    ].permute(1, 2, 0)
    inputs = (255 * smooth).byte().contiguous() if detector.backbone else 8 * smooth - 4
    corners = 8 * torch.rand(200, 2)
    boxes = torch.cat([corners, corners + 2 + 6 * torch.rand(200, 2)], dim=1).numpy()
    labels = Detections(boxes[:2], np.float32([0.9, 0.8]), np.array([0, 2]))
    return detector, Bag("image", inputs, boxes, np.array([True, False, True]), labels)


def loss(detector, bags, device=CPU):
    return detection_loss(detector, bags, np.random.default_rng(0), device)


def values(step):
    return {name: term.item() for name, term in step.terms.items()}


def test_two_streams_by_hand_and_one_class_keeps_a_gradient():
    logits = torch.tensor([[3, 1, 1, 4], [1, 1, 3, 1.0]]).log()  # two boxes: class stream, then box stream
    expected = torch.tensor([[3 / 4 * 1 / 4, 1 / 4 * 4 / 5], [1 / 2 * 3 / 4, 1 / 2 * 1 / 5]])
    torch.testing.assert_close(two_stream_scores(logits, 2), expected)
    assert two_stream_scores(torch.zeros(5, stream_width(1, False)), 1).sum().item() == pytest.approx(0.5)


def test_the_contrast_branch_prefers_a_tight_box_to_a_part_and_to_the_whole_image():
    branch, features = ContrastBranch(1, 1), torch.zeros(10, 10, 1)
    torch.nn.init.ones_(branch.streams.weight)
    features[2:6, 2:7] = 1  # a fifth of the map, so it reads 0.8 and the rest -0.2
    boxes = torch.tensor([[2, 2, 7, 6], [3, 3, 5, 5], [0, 0, 10, 10.0]])
    assert branch.logits(branch(features)[0], boxes)[:, -1].tolist() == pytest.approx([1, 0, 0], abs=1e-5)


def test_each_weight_of_equation_seven_scales_its_own_terms():
    detector, bag = detector_and_bag("paper-nwpu")
    weighted, _ = detector_and_bag("paper-nwpu", "ipr.epsilon=2", "pbcl.weight=0.3", "model.omega=5")
    before, after = values(loss(detector, [bag])), values(loss(weighted, [bag]))
    expected = {"mil": 1, "refine": 1, "pseudo": 5, "contrast": 3, "mil_rebuilt": 2, "refine_rebuilt": 2}
    assert {name: after[name] / before[name] for name in before} == pytest.approx(expected, rel=1e-4)


def test_a_batch_is_the_mean_of_its_bags():
    detector, bag = detector_and_bag("paper-lite", "pbcl.enabled=false")
    empty = replace(bag, proposals=bag.proposals[:50], tags=np.zeros(3, bool), labels=Detections.empty())
    first, second = values(loss(detector, [bag])), values(loss(detector, [empty]))
    means = {name: (value + second.get(name, 0)) / 2 for name, value in first.items()}
    assert values(loss(detector, [empty, bag])) == pytest.approx(means, rel=1e-4)


@pytest.mark.parametrize(
    ("preset", "reached"), [("paper-nwpu", "backbone."), ("paper-lite", "heads.trunk.0.")]
)
def test_pbcl_trains_the_backbone_or_else_the_first_layer(preset, reached):
    detector, bag = detector_and_bag(preset)
    loss(detector, [bag]).terms["contrast"].backward()
    moved = [
        name for name, value in detector.named_parameters() if value.grad is not None and value.grad.any()
    ]
    assert moved
    assert all(name.startswith(reached) for name in moved)


VARIANTS = [["paper-nwpu"], ["paper-nwpu", "model.miner=pcl"], ["paper-lite"], ["fast"]]


@pytest.mark.parametrize("setting", VARIANTS, ids=str)
def test_bf16_gives_about_the_same_losses(setting):
    detector, bag = detector_and_bag(*setting)
    with Compute(CPU, bf16=True).autocast():
        step = loss(detector, [bag])
    sum(step.terms.values()).backward()
    assert step.counts["rebuilt"] > 0
    assert values(step)["refine"] == pytest.approx(values(loss(detector, [bag]))["refine"], rel=0.2)


@pytest.mark.parametrize("setting", VARIANTS, ids=str)
def test_diverged_weights_pass_through_mining_and_clustering_to_be_named(setting):
    detector, bag = detector_and_bag(*setting)
    for value in detector.parameters():
        if value.requires_grad:
            value.data.fill_(torch.nan)
    log = Log("train@1", steps=1)
    log.add(1, loss(detector, [bag]))
    with pytest.raises(RunError, match=r"`(mil|refine)` became nan at step 1, on image"):
        log.read()


@pytest.mark.parametrize("setting", VARIANTS, ids=str)
def test_a_bag_of_one_proposal_has_a_finite_loss(setting):
    detector, bag = detector_and_bag(*setting)
    total = sum(values(loss(detector, [replace(bag, proposals=bag.proposals[:1])])).values())
    assert 0 < total < np.inf


def test_merging_drops_only_boxes_that_pool_alike():
    _, bag = detector_and_bag("fast")
    bag = replace(bag, proposals=bag.proposals / 3)
    features, merged = torch.randn(4, 8, 8), merge_equal_rois(bag)
    every, kept = (
        max_roi_pool(features, torch.from_numpy(each.proposals)).flatten(1) for each in (bag, merged)
    )
    assert len(kept) == len(kept.unique(dim=0)) == len(every.unique(dim=0)) < len(every)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_view_keeps_boxes_on_their_paint_and_unites_tags(seed):
    bags = []
    for number in range(4 if seed % 2 else 1):
        pixels, box = torch.zeros(60, 90, 3, dtype=torch.uint8), np.float32([[10, 5 + number, 50, 35]])
        pixels[5 + number : 35, 10:50] = 255
        bags.append(
            Bag(
                "image",
                pixels,
                box,
                np.arange(4) == number,
                Detections(box, np.float32([1]), np.array([number])),
            )
        )
    view = random_view(bags, StageParams(after="1"), [96, 160], 8, np.random.default_rng(seed))
    assert min(view.size) in (96, 160)
    assert view.labels.labels.tolist() == np.flatnonzero(view.tags).tolist() == list(range(len(bags)))
    np.testing.assert_array_equal(view.proposals, view.labels.boxes)
    boxed = np.zeros(view.inputs.shape[:2], bool)
    for x1, y1, x2, y2 in (8 * view.proposals).round().astype(int):
        boxed[y1:y2, x1:x2] = True
    bright = view.inputs[..., 0].numpy() > 80
    assert (boxed & bright).sum() > 0.85 * (boxed | bright).sum()


@pytest.mark.parametrize("preset", ["paper-nwpu", "fast"])
def test_flipped_test_views_give_a_mirrored_image_the_mirrored_result(preset):
    detector, bag = detector_and_bag(preset, "predict.flip=true")
    size, boxes, compute = (128, 128), 8 * bag.proposals, Compute(CPU, False)
    moved, scores, _ = score_proposals(detector, bag.inputs, boxes, size, compute)
    mirrored = score_proposals(detector, bag.inputs.flip(1), flip_boxes(boxes, size), size, compute)
    np.testing.assert_allclose(flip_boxes(mirrored[0], size), moved, atol=1e-3)
    np.testing.assert_allclose(mirrored[1], scores, atol=1e-4)


def test_rescoring_joins_a_proposals_score_with_that_of_its_moved_box():
    plain, bag = detector_and_bag("fast", "predict.rescore=false", "predict.least_score=0")
    twice, _ = detector_and_bag("fast", "predict.least_score=0")
    size, compute = (128, 128), Compute(CPU, False)
    moved, before, _ = score_proposals(plain, bag.inputs, 8 * bag.proposals, size, compute)
    _, after, _ = score_proposals(plain, bag.inputs, moved.clip(0, 128), size, compute)
    boxes, scores, _ = score_proposals(twice, bag.inputs, 8 * bag.proposals, size, compute)
    assert not np.allclose(before, after, atol=1e-4)
    np.testing.assert_allclose(scores, np.sqrt(before * after), atol=1e-6)
    np.testing.assert_array_equal(boxes, moved)


def test_only_boxes_that_the_first_view_rules_out_are_dropped():
    def scores(*settings):
        detector, bag = detector_and_bag("fast", "predict.rescore=false", *settings)
        return score_proposals(detector, bag.inputs, 8 * bag.proposals, (128, 128), Compute(CPU, False))[1]

    first, both = scores("predict.least_score=0", "predict.flip=false"), scores("predict.least_score=0")
    least = float(np.median(first.max(1)))
    kept = scores(f"predict.least_score={least}")
    assert 0 < len(kept) < len(both)
    np.testing.assert_allclose(kept, both[first.max(1) >= least], atol=1e-6)
    assert len(scores("predict.least_score=1")) >= 1


def test_size_histogram():
    shares = size_histogram(np.float32([[0, 0, 10, 10], [0, 0, 25, 100], [0, 0, 99, 99], [0, 0, 900, 900]]))
    assert {band: share for band, share in shares.items() if share} == {
        "000-050 px": 25,
        "050-100 px": 50,
        "400+ px": 25,
    }


@pytest.mark.cuda
@pytest.mark.parametrize("setting", VARIANTS, ids=str)
def test_cuda_gives_the_cpus_losses_and_gradients(setting, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    detector, bag = detector_and_bag(*setting)
    on_cuda, cuda = copy.deepcopy(detector).cuda(), torch.device("cuda")
    expected, found = loss(detector, [bag]), loss(on_cuda, [bag], cuda)
    assert found.counts == expected.counts
    assert values(found) == pytest.approx(values(expected), rel=1e-3)
    for step in (expected, found):
        sum(step.terms.values()).backward()
    for ours, theirs in zip(on_cuda.parameters(), detector.parameters(), strict=True):
        if theirs.grad is not None:
            assert (ours.grad.cpu() - theirs.grad).norm() <= 1e-2 * theirs.grad.norm() + 1e-6
    with Compute(cuda, bf16=True).autocast():
        assert values(loss(on_cuda, [bag], cuda))["refine"] == pytest.approx(
            values(expected)["refine"], rel=0.2
        )
