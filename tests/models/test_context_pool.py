import numpy as np
import pytest
import torch

from boxless.models.context_pool import context_pool, summed_area
from boxless.models.projection import Projection


def test_a_box_and_its_ring_by_hand():
    features = torch.arange(16.0).view(4, 4, 1)
    pooled = context_pool(summed_area(features), torch.tensor([[1.0, 1, 3, 3]]), bins=1, surround=0.5)
    assert pooled[0, ..., 0].tolist() == [[0, 1.5, 3], [6, 7.5, 9], [12, 13.5, 15]]


def test_the_ring_is_zero_outside_the_map():
    pooled = context_pool(summed_area(torch.ones(2, 3, 1)), torch.tensor([[0.0, 0, 3, 2]]), 1, 0.25)
    assert pooled[0, ..., 0].tolist() == [[0, 0, 0], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("seed", range(5))
def test_bins_equal_means_over_an_enlarged_map(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(7, 9, 3)).astype(np.float32)
    fine = features.repeat(10, 0).repeat(10, 1)
    (x, y), (width, height) = rng.integers(0, 30, 2), rng.integers(4, 20, 2)
    box = torch.tensor([[x, y, x + 2 * width, y + 2 * height]]) / 10
    pooled = context_pool(summed_area(torch.from_numpy(features)), box, bins=2, surround=0.25)
    expected = fine[y : y + 2 * height, x : x + 2 * width].reshape(2, height, 2, width, 3).mean((1, 3))
    np.testing.assert_allclose(pooled[0, 1:-1, 1:-1], expected, atol=1e-4)


def test_projection_is_half_whitened():
    torch.manual_seed(0)
    cells = torch.randn(20000, 3) * torch.tensor([1.0, 16, 4]) + 5
    projection = Projection(3, 2)
    projection.fit(cells)
    projected = projection(cells)
    assert projected.std().item() == pytest.approx(1, abs=0.01)
    assert (projected[:, 0].std() / projected[:, 1].std()).item() == pytest.approx(2, abs=0.05)


def test_projection_of_flat_images_is_finite():
    projection = Projection(4, 3)
    projection.fit(torch.ones(50, 4))
    assert projection(torch.ones(2, 4)).isfinite().all()


def test_a_small_box_far_into_a_huge_map_is_exact():
    features = torch.rand(900, 900, 1, generator=torch.Generator().manual_seed(0)) + 1
    pooled = context_pool(summed_area(features), torch.tensor([[897.0, 897, 899, 899]]), 1, 0.25)
    assert pooled[0, 1, 1].item() == pytest.approx(features[897:899, 897:899].mean().item(), abs=1e-5)
