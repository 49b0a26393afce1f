"""A linear layer as wide as VGG's fc6, for bf16 on a CPU.

Autocast would map 1.4 GB of fresh pages in each step, for the weights' copy and the gradients.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from boxless.kernels.recycling import Recycler

_HALVES, _SINGLES = Recycler(), Recycler()


class WideLinear(nn.Linear):
    """[R, in] -> [R, out], with the results of `nn.Linear`."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not (inputs.is_cpu and torch.is_autocast_enabled("cpu") and torch.is_grad_enabled()):
            return super().forward(inputs)
        outputs: Tensor = _Product.apply(inputs.bfloat16(), self.weight, self.bias.bfloat16())
        return outputs


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        rounded = _halves(weight).copy_(weight)
        ctx.save_for_backward(inputs, rounded)
        return torch.addmm(bias, inputs, rounded.T)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        inputs, rounded = ctx.saved_tensors
        by_weight = torch.from_numpy(_SINGLES.empty(rounded.shape, np.float32))
        by_weight.copy_(torch.mm(gradient.T, inputs, out=_halves(rounded)))
        return torch.mm(gradient, rounded, out=_halves(inputs)), by_weight, gradient.sum(0)


def _halves(like: Tensor) -> Tensor:
    return torch.from_numpy(_HALVES.empty(like.shape, np.int16)).view(torch.bfloat16)
