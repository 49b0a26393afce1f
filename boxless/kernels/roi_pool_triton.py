"""Max RoI pooling on CUDA, channels-last and in the features' own precision.

torchvision's kernel gives a thread to each output and reads channels-first float32. Here a program
takes one bin, so every read is a run of neighbouring channels. The bins are torchvision's.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 512  # channels to a program


class MaxPool(torch.autograd.Function):
    """[H, W, C] features and [R, 4] float32 boxes to [R, size, size, C] maxima."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, boxes: Tensor, size: int) -> Tensor:
        height, width, channels = ctx.shape = features.shape
        pooled = features.new_empty((len(boxes), size, size, channels))
        ctx.winners = torch.empty_like(pooled, dtype=torch.int32)
        ctx.grid = (len(boxes) * size * size, triton.cdiv(channels, BLOCK))
        inputs = features.contiguous(), boxes.contiguous()
        _pool[ctx.grid](*inputs, pooled, ctx.winners, height, width, channels, size, BLOCK, num_warps=2)
        return pooled

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        sums = gradient.new_zeros(ctx.shape, dtype=torch.float32)
        _unpool[ctx.grid](gradient.contiguous(), ctx.winners, sums, ctx.shape[2], BLOCK)
        return sums.to(gradient.dtype), None, None


@triton.jit
def _span(edges: tl.tensor, place: tl.tensor, limit: tl.tensor, size: tl.constexpr) -> tl.tuple:
    """The cells of bin `place` along the axis whose first edge `edges` points at."""
    low, high = tl.load(edges), tl.load(edges + 2)
    first = (low + tl.where(low < 0, -0.5, 0.5)).to(tl.int32)
    last = (high + tl.where(high < 0, -0.5, 0.5)).to(tl.int32)
    step = tl.div_rn(tl.maximum(last - first + 1, 1).to(tl.float32), size * 1.0)
    start = first + tl.floor(step * place).to(tl.int32)
    end = first + tl.ceil(step * (place + 1)).to(tl.int32)
    return tl.maximum(start, 0), tl.minimum(end, limit)


@triton.jit(do_not_specialize=["height", "width"])
def _pool(
    features: tl.tensor,
    boxes: tl.tensor,
    pooled: tl.tensor,
    winners: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.constexpr,
    size: tl.constexpr,
    block: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    lanes = tl.program_id(1) * block + tl.arange(0, block)
    real = lanes < channels
    box = boxes + row // (size * size) * 4
    x1, x2 = _span(box, row % size, width, size)
    y1, y2 = _span(box + 1, row // size % size, height, size)
    best = tl.full((block,), float("-inf"), tl.float32)
    winner = tl.full((block,), -1, tl.int32)
    for y in range(y1, y2):
        for x in range(x1, x2):
            cell = y * width + x
            value = tl.load(features + cell * channels + lanes, real).to(tl.float32)
            winner = tl.where(value > best, cell, winner)
            best = tl.maximum(best, value)
    out = row.to(tl.int64) * channels + lanes
    tl.store(pooled + out, tl.where(winner < 0, 0, best), real)
    tl.store(winners + out, winner, real)


@triton.jit
def _unpool(
    gradient: tl.tensor, winners: tl.tensor, sums: tl.tensor, channels: tl.constexpr, block: tl.constexpr
) -> None:
    lanes = tl.program_id(1) * block + tl.arange(0, block)
    out = tl.program_id(0).to(tl.int64) * channels + lanes
    winner = tl.load(winners + out, lanes < channels, other=-1)
    value = tl.load(gradient + out, lanes < channels).to(tl.float32)
    tl.atomic_add(sums + winner * channels + lanes, value, winner >= 0, sem="relaxed")
