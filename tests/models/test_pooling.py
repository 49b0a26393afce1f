import torch

from boxless.models.pooling import top_bottom_pool


def pooled_with_gradient(k, m):
    heatmap = torch.tensor([[[5.0, 2.0], [0.0, -1.0]], [[-3.0, 1.0], [7.0, 4.0]]], requires_grad=True)
    scores = top_bottom_pool(heatmap, k, m)
    scores.backward(torch.tensor([1.0, 10.0]))
    return scores.tolist(), heatmap.grad.flatten(1).tolist()


def test_only_the_top_and_bottom_cells_count_and_get_a_gradient():
    assert pooled_with_gradient(k=2, m=1) == ([5 + 2 - 1, 7 + 4 - 3], [[1, 1, 0, 1], [10, 0, 10, 10]])


def test_without_negative_instances():
    assert pooled_with_gradient(k=1, m=0) == ([5, 7], [[1, 0, 0, 0], [0, 0, 10, 0]])


def test_k_larger_than_the_map_takes_every_cell():
    assert pooled_with_gradient(k=9, m=1) == ([6 - 1, 9 - 3], [[1, 1, 1, 2], [20, 10, 10, 10]])


def test_a_batch_agrees_with_sorting():
    heatmaps = torch.randint(9, (3, 4, 5, 6), generator=torch.Generator().manual_seed(0)).float()
    ranked = heatmaps.flatten(2).sort().values
    assert torch.equal(top_bottom_pool(heatmaps, 4, 3), ranked[..., -4:].sum(2) + ranked[..., :3].sum(2))
