import pytest
import torch
from torchvision.ops import roi_pool

from boxless.kernels.roi_pool import max_roi_pool

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def case(seed, channels=19, height=13, width=22):
    """Features full of ties, zeros of both signs, and boxes on half cells, reversed and off the map."""
    torch.manual_seed(seed)
    features = (torch.randn(channels, height, width) * 2).round()
    corner = torch.randint(-16, 4 * width, (60, 2)) / 4
    return features, torch.cat([corner, corner + torch.randint(-8, 4 * width, (60, 2)) / 4], dim=1)


def pooled_and_gradient(pool, features, upstream):
    features = features.clone().requires_grad_()
    pooled = pool(features)
    pooled.backward(upstream.to(pooled))
    return pooled.detach().cpu(), features.grad.cpu()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("seed", "size"), [(0, 7), (1, 7), (2, 3), (3, 1)])
def test_values_and_gradients_equal_those_of_torchvision(device, dtype, seed, size):
    features, boxes = case(seed)
    upstream = torch.randint(-9, 9, (len(boxes), len(features), size, size))  # sums are exact in any order
    expected = pooled_and_gradient(lambda x: roi_pool(x[None], [boxes], size), features, upstream)
    ours = pooled_and_gradient(lambda x: max_roi_pool(x, boxes, size), features.to(device, dtype), upstream)
    for got, wanted in zip(ours, expected, strict=True):
        torch.testing.assert_close(got, wanted.to(dtype), rtol=0, atol=0)


def test_a_map_with_more_cells_than_16_bits_can_count():
    features = torch.randn(2, 256, 257, generator=torch.Generator().manual_seed(0))
    boxes = torch.tensor([[0, 0, 256, 255], [250, 250, 270, 270.0]])
    upstream = torch.ones(2, 2, 7, 7)
    expected = pooled_and_gradient(lambda x: roi_pool(x[None], [boxes], 7), features, upstream)
    torch.testing.assert_close(
        pooled_and_gradient(lambda x: max_roi_pool(x, boxes), features, upstream), expected
    )


def test_by_hand_the_first_of_tied_cells_takes_the_gradient():
    features = torch.tensor([[[-5.0, -2, 9], [-2, -3, 9]]])
    box = torch.tensor([[0.0, 0, 1, 1]])
    pooled, gradient = pooled_and_gradient(
        lambda x: max_roi_pool(x, box, 1), features, torch.ones(1, 1, 1, 1)
    )
    assert pooled.item() == -2
    assert gradient.tolist() == [[[0, 1, 0], [0, 0, 0]]]


@pytest.mark.parametrize("device", DEVICES)
def test_no_boxes(device):
    features, nothing = torch.ones(3, 4, 5, device=device), torch.zeros(0, 3, 7, 7)
    pooled, gradient = pooled_and_gradient(lambda x: max_roi_pool(x, torch.zeros(0, 4)), features, nothing)
    assert pooled.shape == nothing.shape
    assert torch.equal(gradient, torch.zeros(3, 4, 5))


def test_the_result_is_channels_last_and_the_same_on_any_number_of_threads():
    features, boxes = case(4, channels=70)
    upstream = torch.randn(len(boxes), 70, 7, 7)
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(pooled_and_gradient(lambda x: max_roi_pool(x, boxes), features, upstream))
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert results[0][0].permute(0, 2, 3, 1).is_contiguous()


def test_two_poolings_in_one_graph_keep_their_own_results():
    features, boxes = case(5)
    upstream = torch.ones(len(boxes), len(features), 7, 7)
    expected = pooled_and_gradient(lambda x: roi_pool(x[None], [boxes], 7), features, upstream)
    for _ in range(2):  # the second time on recycled memory
        halves = pooled_and_gradient(
            lambda x: torch.cat([max_roi_pool(x, half) for half in boxes.chunk(2)]), features, upstream
        )
        torch.testing.assert_close(halves, expected, rtol=0, atol=0)
