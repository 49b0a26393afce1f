import pytest
import torch

from boxless.kernels.bin_means import LEAST_AREA, bin_means, gathered_means


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("count", [0, 1, 40])
def test_the_kernel_and_its_gradient_equal_the_gpus_route(dtype, count):
    torch.manual_seed(count)
    table = torch.randn(9, 12, 5, dtype=dtype, requires_grad=True)
    xs, ys = ((torch.rand(count, 4) * (side + 2) - 1).sort().values.clamp(0, side) for side in (10, 7))
    areas = (ys.diff()[:, :, None] * xs.diff()[:, None, :]).clamp(min=LEAST_AREA)
    ours, theirs = bin_means(table, xs, ys), gathered_means(table, xs, ys, areas)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    weights = torch.randn_like(ours)
    gradients = (torch.autograd.grad(each, table, weights)[0] for each in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_edges_that_are_not_numbers_give_no_number_and_read_nothing_outside():
    edges = torch.tensor([[torch.nan, torch.inf]])
    assert bin_means(torch.ones(4, 4, 1), edges, edges).isnan().all()
