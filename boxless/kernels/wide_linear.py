"""A linear layer as wide as VGG's fc6 and fc7, for bf16 on a CPU.

Autocast would map over a gigabyte of fresh pages in each step, for the weights' copy and the gradients.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from boxless.kernels.recycling import Recycler


class WideLinear(nn.Linear):
    """[R, inputs] -> [R, outputs], with the results of `nn.Linear`."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.memory = _Memory()

    def forward(self, inputs: Tensor) -> Tensor:
        if not (inputs.is_cpu and torch.is_autocast_enabled("cpu") and torch.is_grad_enabled()):
            return super().forward(inputs)
        outputs: Tensor = _Product.apply(inputs.bfloat16(), self.weight, self.bias.bfloat16(), self.memory)
        return outputs


class _Memory:
    def __init__(self) -> None:
        self._halves, self._singles = Recycler(), Recycler()

    def bf16(self, like: Tensor) -> Tensor:
        return torch.from_numpy(self._halves.empty(like.shape, np.int16)).view(torch.bfloat16)

    def float32(self, like: Tensor) -> Tensor:
        return torch.from_numpy(self._singles.empty(like.shape, np.float32))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, memory: _Memory) -> Tensor:
        rounded, ctx.memory = memory.bf16(weight).copy_(weight), memory
        ctx.save_for_backward(inputs, rounded)
        return torch.addmm(bias, inputs, rounded.T)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (inputs, rounded), memory = ctx.saved_tensors, ctx.memory
        by_weight = memory.float32(rounded).copy_(torch.mm(gradient.T, inputs, out=memory.bf16(rounded)))
        return torch.mm(gradient, rounded, out=memory.bf16(inputs)), by_weight, gradient.sum(0), None
