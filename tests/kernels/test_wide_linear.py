import pytest
import torch
from torch import nn

from boxless.kernels.wide_linear import WideLinear


@pytest.mark.parametrize("rows", [(40, 3), (3, 40), (7, 0)])
def test_steps_of_two_passes_match_torchs_layer_under_autocast(rows):
    def train(kind):
        torch.manual_seed(0)
        layer, seen = kind(96, 16), []
        optimizer = torch.optim.SGD(layer.parameters(), 0.01, momentum=0.9)
        for _ in range(3):
            inputs = [torch.randn(count, 96, requires_grad=True) for count in rows]
            with torch.autocast("cpu", torch.bfloat16):
                outputs = torch.cat([layer(each) for each in inputs])
            outputs.float().sin().sum().backward()
            seen += [outputs, layer.weight.grad, layer.bias.grad, *(each.grad for each in inputs)]
            optimizer.step()
            optimizer.zero_grad()
        return seen

    for ours, theirs in zip(train(WideLinear), train(nn.Linear), strict=True):
        assert ours.dtype == theirs.dtype
        assert (ours - theirs).norm() <= 0.02 * theirs.norm()
