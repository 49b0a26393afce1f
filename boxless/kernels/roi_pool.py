"""Max RoI pooling (Girshick, 2015): torchvision's on CUDA, and the same result channels-last on the CPU."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from boxless.core.records import Floats, Ints
from boxless.kernels.recycling import Recycler

# NumPy has no bf16, so the kernels take the bits of either float type as integers.
Bits = NDArray[np.signedinteger[Any]]
Cells = NDArray[np.unsignedinteger[Any]]
BITS = {torch.float32: torch.int32, torch.bfloat16: torch.int16}
FEW_CELLS = 8  # up to here a vectorised pass over each cell beats scattering the channels one by one
_POOLED, _WINNERS = Recycler(), Recycler()  # 300 MB in each step of the paper's network


def max_roi_pool(features: Tensor, boxes: Tensor, size: int = 7) -> Tensor:
    """[R, C, size, size] maxima of [C, H, W] features over [R, 4] boxes, measured in cells.

    As in Fast R-CNN, a box runs from cell round(x1) to cell round(x2), both included, and a bin
    off the map gives 0. On the CPU the result is channels-last: `.permute(0, 2, 3, 1)` copies nothing.
    """
    if features.is_cuda:
        from torchvision.ops import roi_pool

        # In float32, since bf16 would move the boxes and round the summed gradients.
        with torch.autocast("cuda", enabled=False):
            pooled: Tensor = roi_pool(features[None].float(), [boxes.to(features.device).float()], size)
        return pooled.to(features.dtype)
    spans = _bin_spans(boxes.detach().float().numpy(), size, *features.shape[1:])
    bins: Tensor = _MaxPool.apply(features.permute(1, 2, 0), spans)
    return bins.view(len(boxes), size, size, len(features)).permute(0, 3, 1, 2)


def _bin_spans(boxes: Floats, size: int, height: int, width: int) -> Ints:
    """[R * size * size, 4]: each bin's x1, y1, x2, y2 on the map, with torchvision's float32 rounding."""
    corners = np.trunc(boxes + np.copysign(np.float64(0.5), boxes))
    first = corners[:, :2, None]  # [R, 2, 1]
    steps = np.maximum(corners[:, 2:, None] - first + 1, 1).astype(np.float32) / np.float32(size)
    cuts = steps * np.arange(size + 1, dtype=np.float32)
    limits = [[width], [height]]
    starts, ends = (first + np.floor(cuts[..., :-1])), (first + np.ceil(cuts[..., 1:]))
    spans = np.empty((len(boxes), size, size, 4), np.int64)
    for column, edges in ((0, starts), (2, ends)):
        edges = np.fmin(np.fmax(edges, 0), limits)  # unlike clip, these keep a NaN on the map too
        spans[..., column], spans[..., column + 1] = edges[:, 0, None, :], edges[:, 1, :, None]
    return spans.reshape(-1, 4)


class _MaxPool(torch.autograd.Function):
    """[H, W, C] features to [bins, C] maxima."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, spans: Ints) -> Tensor:
        height, width, channels = ctx.shape = features.shape
        # Sweeping down the map keeps its cells in the cache, and brings together the bins that start alike.
        x1, y1, x2, y2 = spans.T
        order = np.argsort(((y1 * (width + 1) + x1) * (width + 1) + x2) * (height + 1) + y2, kind="stable")
        keys = _to_keys(_bits(features))
        pooled = _POOLED.empty((len(spans), channels), keys.dtype)
        winners = _WINNERS.empty(pooled.shape, np.uint16 if height * width <= 2**16 else np.uint32)
        _on_threads(lambda part: _pool(keys, spans, order[part], pooled, winners[part]), len(spans))
        ctx.spans, ctx.order, ctx.winners = spans, order, winners  # row i of `winners` is bin order[i]
        return torch.from_numpy(pooled).view(features.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        bits, sums = _bits(gradient), np.zeros(ctx.shape, np.float32)
        # Threads share out the channels, so every sum is taken in the same order however many run.
        _on_threads(
            lambda part: _unpool(bits, ctx.spans, ctx.order, ctx.winners, part.start, part.stop, sums),
            sums.shape[2],
        )
        return torch.from_numpy(sums).to(gradient.dtype), None


def _bits(values: Tensor) -> Bits:
    return values.detach().contiguous().view(BITS[values.dtype]).numpy()


def _on_threads(work: Callable[[slice], None], count: int) -> None:
    threads = torch.get_num_threads()
    cuts = [count * part // threads for part in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, [slice(*span) for span in pairwise(cuts)]))


@njit(cache=True, nogil=True)
def _to_keys(bits: Bits) -> Bits:
    """Integers in the order of the floats, from their sign and magnitude; -0 and 0 tie."""
    keys = np.empty_like(bits)
    source, target = bits.ravel(), keys.ravel()
    for index in range(len(source)):
        target[index] = _swap_order(source, index)
    return keys


@njit(cache=True, inline="always")
def _swap_order(values: Bits, index: int) -> int:
    """Sign and magnitude to two's complement, or back."""
    return int(np.iinfo(values.dtype).min - values[index] if values[index] < 0 else values[index])


@njit(cache=True, nogil=True)
def _pool(keys: Bits, spans: Ints, order: Ints, pooled: Bits, winners: Cells) -> None:
    _, width, channels = keys.shape
    best, winner = np.empty(channels, keys.dtype), np.empty(channels, winners.dtype)
    start, done = (-1, -1, -1), 0
    for rank, row in enumerate(order):
        x1, y1, x2, y2 = spans[row]
        if x2 <= x1 or y2 <= y1:
            pooled[row] = 0
            continue
        if (x1, y1, x2) != start:  # else this bin only adds rows to the one before
            start, done = (x1, y1, x2), y1
            best[:], winner[:] = np.iinfo(keys.dtype).min, y1 * width + x1
        for y in range(done, y2):
            for x in range(x1, x2):
                cell = keys[y, x]
                for channel in range(channels):
                    if cell[channel] > best[channel]:
                        best[channel], winner[channel] = cell[channel], y * width + x
        done = y2
        for channel in range(channels):  # two loops, since only then are both vectorised
            pooled[row, channel] = _swap_order(best, channel)
        for channel in range(channels):
            winners[rank, channel] = winner[channel]


@njit(cache=True, nogil=True)
def _unpool(
    bits: Bits, spans: Ints, order: Ints, winners: Cells, start: int, stop: int, sums: Floats
) -> None:
    width = sums.shape[1]
    by_cell = sums.reshape(-1, sums.shape[2])
    shift = 32 - 8 * bits.itemsize  # bf16 is the upper half of float32
    gradient = np.zeros(stop - start, np.float32)
    for rank, row in enumerate(order):
        incoming = bits[row, start:stop]
        for channel in range(len(gradient)):
            gradient[channel] += np.int32(incoming[channel] << shift).view(np.float32)
        x1, y1, x2, y2 = spans[row]
        if rank + 1 < len(order):
            u1, v1, u2, v2 = spans[order[rank + 1]]
            if (x1, y1, x2, y2) == (u1, v1, u2, v2):
                continue  # equal bins have equal winners
        winner = winners[rank, start:stop]
        if (x2 - x1) * (y2 - y1) <= FEW_CELLS:
            for y in range(y1, y2):
                for x in range(x1, x2):
                    cell, here = sums[y, x, start:stop], winner.dtype.type(y * width + x)
                    for channel in range(len(gradient)):
                        cell[channel] += gradient[channel] if winner[channel] == here else np.float32(0)
        else:
            for channel in range(len(gradient)):
                by_cell[winner[channel], np.uint64(start + channel)] += gradient[channel]
        gradient[:] = 0
