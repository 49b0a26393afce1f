import math

import pytest
import torch

from boxless.core.params.seeds import HeatmapParams
from boxless.models.guide import Guide, middle, toward
from boxless.models.heatmap import HeatmapBranch, box_scores, nearby_tag_logits, tag_logits
from boxless.training.heatmap import anchor_merits, best_by_class, class_merits, heatmap_terms

OBJECT, SETTING = (slice(10, 13), slice(3, 6)), (slice(None), slice(12, None))


def test_a_tag_is_the_mean_of_the_top_cells():
    heat = torch.arange(16.0).view(1, 4, 4)
    assert tag_logits(heat, 3).item() == 14
    assert tag_logits(heat, 100).item() == 13.5  # a quarter of the cells
    assert tag_logits(heat, 3, ranking=-heat).item() == 1


def test_a_far_object_lends_a_box_no_credit():
    heat = torch.full((1, 8, 40), -5.0)
    heat[0, 2:4, 36:38] = 3
    boxes = torch.tensor([[0.0, 0, 2, 2], [36, 2, 38, 4], [39, 6, 40, 8]])
    assert nearby_tag_logits(heat, 4, 8, boxes).flatten().tolist() == [-5, 3, 3]
    assert nearby_tag_logits(heat, 4, 40, boxes).flatten().tolist() == [3, 3, 3]


def test_the_fitting_box_beats_a_part_and_a_loose_one():
    heat = torch.zeros(1, 12, 12)
    heat[0, 4:8, 4:8] = 1
    fitting, part, loose = box_scores(heat, torch.tensor([[4.0, 4, 8, 8], [4, 4, 6, 8], [2, 2, 10, 10]]))
    assert fitting > 2 * max(part, loose)


def test_terms_by_hand():
    heat, tags = torch.zeros(2, 4, 4), torch.tensor([True, False])
    terms = heatmap_terms(heat, tags, torch.zeros(1, 4, 4), HeatmapParams(), 0.5)
    assert terms["mil"].item() == pytest.approx(math.log(2))
    assert terms["background"].item() == pytest.approx(math.log(2) / 2)


def test_early_on_a_hot_area_counts_against_its_class_and_a_hot_spot_does_not():
    def background(hot_cells, progress):
        heat = torch.where(torch.arange(1600) < hot_cells, 5.0, -20.0).view(1, 40, 40)
        terms = heatmap_terms(heat, torch.tensor([True]), torch.zeros(1, 40, 40), HeatmapParams(), progress)
        return terms["background"].item()

    assert background(200, 0.3) == pytest.approx(math.log(1 + math.exp(5)), abs=1e-4)
    assert background(100, 0.3) < 1e-4 and background(200, 0.5) < 1e-4


def test_the_guide_outweighs_a_hot_setting_at_first_and_lets_go_later():
    heat, guide = torch.zeros(1, 24, 24), torch.zeros(1, 24, 24)
    heat[0][SETTING], guide[0][OBJECT] = 1, 1

    def tag_loss(progress):
        return heatmap_terms(heat, torch.tensor([True]), guide, HeatmapParams(top_k=9), progress, 8)[
            "mil"
        ].item()

    assert tag_loss(0.3) == pytest.approx(math.log(2))
    assert tag_loss(0.7) == pytest.approx(math.log(1 + math.exp(-1)))


def test_each_class_keeps_the_try_that_fits_its_tags_on_what_stands_out():
    def merit(spot, peak):
        heat, guide = torch.full((1, 1, 24, 24), -9.0), torch.zeros(1, 24, 24)
        heat[0, 0][spot], guide[0][OBJECT] = peak, 2
        empty = (torch.full((1, 1, 24, 24), -30.0), torch.tensor([False]), guide + 5)
        return class_merits([(heat, torch.tensor([True]), guide), empty], HeatmapParams(top_k=9))

    right, unsure, setting = merit(OBJECT, 2), merit(OBJECT, 0), merit(SETTING, 2)
    assert unsure.item() == pytest.approx(2 - math.log(math.log(2) / 2))
    branches = [HeatmapBranch(1, 2) for _ in range(2)]
    torch.nn.init.ones_(branches[1].weight)
    torch.nn.init.ones_(branches[1].bias)
    best = best_by_class(branches, torch.tensor([[right, setting], [unsure, right]]))
    assert best.weight.flatten().tolist() == [0, 1] and best.bias.tolist() == [-2, 1]


def scene(tagged):
    """The setting comes with the object, and is the stronger sign of the tag."""
    features = 0.1 * torch.randn(24, 24, 4)
    if tagged:
        features[OBJECT] += torch.tensor([2.0, 0, 0, 0])
        features[SETTING] += torch.tensor([0.0, 2, 0, 0])
    return features


@pytest.mark.parametrize("negatives", [True, False])
def test_the_guided_heatmap_learns_the_object_and_not_its_setting(negatives):
    torch.manual_seed(0)
    tags = torch.tensor([[True], [not negatives]] * 2)
    maps = [scene(tag) for tag in tags]
    cells = torch.cat(maps).flatten(0, 1)
    branch, guide = HeatmapBranch(4, 1), Guide(4)
    branch.standardise(cells)
    guide.projection.fit(cells)
    optimizer, params = torch.optim.Adam(branch.parameters(), 0.02), HeatmapParams(top_k=9, first_top_k=9)
    for step in range(60):
        for features, tag in zip(maps, tags, strict=True):
            sum(heatmap_terms(branch(features), tag, guide(features), params, step / 60).values()).backward()
        optimizer.step()
        optimizer.zero_grad()
    heat = branch(maps[0])[0]
    assert heat[OBJECT].min() > 0 > heat[SETTING].quantile(0.95)


def test_an_anchor_turns_the_guide_to_what_it_marks():
    torch.manual_seed(0)
    features, guide = scene(True), Guide(4)
    guide.projection.fit(features.flatten(0, 1))
    corner = middle(torch.tensor([24.0, 24, 24, 24]), (24, 24))  # a point in the setting's very corner
    looks = torch.stack([torch.zeros(4), guide.look(features[corner])])
    plain, anchored = toward(guide(features), guide.likeness(features, looks))
    assert plain[OBJECT].mean() > plain[SETTING].mean()
    assert (
        anchored[SETTING].mean() - anchored[OBJECT].mean() > plain[SETTING].mean() - plain[OBJECT].mean() + 1
    )


def test_anchors_favour_the_fit_that_lights_them_alone():
    heat = torch.zeros(3, 10, 10)
    heat[0, 0, :], heat[1, :5, :], heat[2, 5:, :] = 1, 1, 1  # the bridge, its river, the land
    on_the_bridge = middle(torch.tensor([2.0, 0, 8, 1]), (10, 10))
    merits = anchor_merits([(torch.stack([heat, heat], dim=1), [(1, on_the_bridge)] * 2)] * 2)
    assert merits[:, 1].tolist() == pytest.approx([3, 1, -1]) and not merits[:, 0].any()
