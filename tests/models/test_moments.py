import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm

from boxless.core.params.load import apply_overrides
from boxless.flows.presets import load_preset
from boxless.models.moments import MomentNet, outer_means, whitened_cells


def tiny_net(name, tile=400):
    torch.manual_seed(0)
    settings = [f"backbone={{name: {name}, weights: random}}", "model.size=96"]
    return MomentNet(apply_overrides(load_preset("scenes"), settings), 3, tile)


def test_a_description_is_scipys_matrix_root_at_length_one():
    level = np.random.default_rng(0).normal(size=(64, 9, 11))
    cells = ((level - level.mean(0)) / level.std(0)).reshape(2, 32, 99)
    roots = np.stack([sqrtm(group @ group.T / 99) for group in cells])
    ours = outer_means(whitened_cells(torch.tensor(level)[None]))[0]
    np.testing.assert_allclose(ours, roots / np.linalg.norm(roots), atol=1e-5)


@pytest.mark.parametrize("name", ["test_vit", "test_resnet", "test_vgg"])
def test_a_heatmaps_mean_is_the_score_of_the_description(name):
    net, pixels = tiny_net(name), torch.rand(2, 3, 96, 96) * 255
    pixels[1] = 128  # flat, so that its moments have no full rank
    described = net.describe(pixels)
    net.head.standardise(described)
    torch.nn.init.normal_(net.head.weight)
    heatmaps = net.heatmaps(pixels)
    assert heatmaps[0].std((1, 2)).min() > 0
    torch.testing.assert_close(heatmaps.mean((2, 3)), net.head(described), atol=1e-3, rtol=1e-3)


def test_each_cell_shows_its_neighbourhoods_share_of_the_score():
    net, level = tiny_net("test_vit"), torch.randn(1, 64, 6, 7)
    net.backbone.levels = lambda pixels: [level]
    net.head = type(net.head)(2 * 32 * 32, 1)
    torch.nn.init.normal_(net.head.weight)
    cells, forms = whitened_cells(level)[0], net.head.weight.view(2, 32, 32)
    expected = torch.einsum("gni,gij,gnj->n", cells, forms, cells).view(6, 7)
    heat = net.heatmaps(torch.zeros(1))[0, 0]
    difference = expected[:3, :3].mean() - expected[2:5, 3:6].mean()
    torch.testing.assert_close(heat[1, 1] - heat[3, 4], difference, atol=1e-4, rtol=1e-4)


def test_small_images_are_enlarged_at_most_threefold():
    assert (tiny_net("test_vit", tile=16).size, tiny_net("test_vit", tile=400).size) == (48, 96)
    assert tiny_net("test_vit", tile=16).input_side(192) == 96  # the bank's sizes keep their proportion
