"""Exact means over a grid of bins, read from a summed-area table.

Bilinear interpolation of the table is the exact integral of a map that is constant in each cell.
"""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor
from torch.nn import functional

from boxless.core.records import Floats

LEAST_AREA = 0.05  # a thinner bin, as at the map's edge, fades to zero


def bin_means(table: Tensor, xs: Tensor, ys: Tensor) -> Tensor:
    """[R, B, B, D] in float32, from a [h + 2, w + 2, D] table and each grid's [R, B + 1] edges in cells."""
    xs, ys = xs.clamp(0, table.shape[1] - 2), ys.clamp(0, table.shape[0] - 2)
    areas = (ys.diff()[:, :, None] * xs.diff()[:, None, :]).clamp(min=LEAST_AREA)
    if table.is_cuda:
        return gathered_means(table, xs, ys, areas)
    means: Tensor = _BinMeans.apply(table, *(each.contiguous().numpy() for each in (xs, ys, areas)))
    return means


def gathered_means(table: Tensor, xs: Tensor, ys: Tensor, areas: Tensor) -> Tensor:
    """In whole-tensor steps, which suit a GPU. On a CPU their passes over memory take most of the time."""
    (left, x_weights), (top, y_weights) = _neighbours(xs), _neighbours(ys)
    entries = top[:, :, None, :, None] * table.shape[1] + left[:, None, :, None, :]
    weights = y_weights[:, :, None, :, None].to(table.dtype) * x_weights[:, None, :, None, :]
    corners = functional.embedding_bag(
        entries.reshape(-1, 4), table.flatten(0, 1), per_sample_weights=weights.reshape(-1, 4), mode="sum"
    ).view(*entries.shape[:3], table.shape[2])
    return corners.diff(dim=1).diff(dim=2).float() / areas[..., None]


def _neighbours(places: Tensor) -> tuple[Tensor, Tensor]:
    before = places.floor()
    share = places - before
    return torch.stack([before, before + 1], dim=-1).long(), torch.stack([1 - share, share], dim=-1)


class _BinMeans(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, xs: Floats, ys: Floats, areas: Floats) -> Tensor:
        ctx.table, ctx.grids = (table.shape, table.dtype), (xs, ys, areas)
        means = torch.empty(*areas.shape, table.shape[2], dtype=torch.float32)
        _read(table.detach().contiguous().numpy(), xs, ys, areas, means.numpy())
        return means

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        (shape, dtype), (xs, ys, areas) = ctx.table, ctx.grids
        sums = torch.zeros(shape, dtype=dtype)
        _spread(gradient.contiguous().numpy(), xs, ys, areas, sums.numpy())
        return sums, None, None, None


@njit(cache=True, inline="always")
def _split(place: float) -> tuple[int, np.float32]:
    """The entry before `place`, and how far past it that lies. A NaN stays inside the table."""
    before = int(place) if place > 0 else 0
    return before, np.float32(place - before)


@njit(cache=True, nogil=True)
def _read(table: Floats, xs: Floats, ys: Floats, areas: Floats, means: Floats) -> None:
    edges, channels = xs.shape[1], table.shape[2]
    corners = np.empty((edges, edges, channels), table.dtype)
    for box in range(len(xs)):
        for i in range(edges):
            y, down = _split(ys[box, i])
            for j in range(edges):
                x, across = _split(xs[box, j])
                for d in range(channels):
                    upper = table[y, x, d] + across * (table[y, x + 1, d] - table[y, x, d])
                    lower = table[y + 1, x, d] + across * (table[y + 1, x + 1, d] - table[y + 1, x, d])
                    corners[i, j, d] = upper + down * (lower - upper)
        for i in range(edges - 1):
            for j in range(edges - 1):
                share = np.float32(1) / areas[box, i, j]
                for d in range(channels):
                    right = corners[i + 1, j + 1, d] - corners[i, j + 1, d]
                    means[box, i, j, d] = (right - (corners[i + 1, j, d] - corners[i, j, d])) * share


@njit(cache=True, nogil=True)
def _spread(gradient: Floats, xs: Floats, ys: Floats, areas: Floats, sums: Floats) -> None:
    """The transpose of `_read`."""
    edges, channels = xs.shape[1], sums.shape[2]
    bins = np.zeros((edges + 1, edges + 1, channels), sums.dtype)  # with a border of zeros
    corner, one = np.empty(channels, sums.dtype), np.float32(1)
    for box in range(len(xs)):
        for i in range(edges - 1):
            for j in range(edges - 1):
                share = one / areas[box, i, j]
                for d in range(channels):
                    bins[i + 1, j + 1, d] = gradient[box, i, j, d] * share
        for i in range(edges):
            y, down = _split(ys[box, i])
            for j in range(edges):
                x, across = _split(xs[box, j])
                for d in range(channels):
                    corner[d] = bins[i, j, d] - bins[i, j + 1, d] - bins[i + 1, j, d] + bins[i + 1, j + 1, d]
                for row, y_weight in ((y, one - down), (y + 1, down)):
                    for column, x_weight in ((x, one - across), (x + 1, across)):
                        weight = sums.dtype.type(y_weight) * x_weight
                        for d in range(channels):
                            sums[row, column, d] += weight * corner[d]
