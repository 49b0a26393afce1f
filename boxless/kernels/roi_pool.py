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

# NumPy has no bf16, so the kernels take the bits of either float type as integers.
Bits = NDArray[np.signedinteger[Any]]
Cells = NDArray[np.unsignedinteger[Any]]
BITS = {torch.float32: torch.int32, torch.bfloat16: torch.int16}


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
    pooled = _MaxPool.apply(features.permute(1, 2, 0), spans)
    return pooled.unflatten(0, (len(boxes), size, size)).permute(0, 3, 1, 2)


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
        bits = _bits(features + 0.0)  # the sum turns -0 into 0, so that the two tie
        magnitude = np.iinfo(bits.dtype).max
        keys = np.where(bits < 0, bits ^ magnitude, bits)  # integers in the order of the floats
        pooled = np.empty((len(spans), channels), bits.dtype)
        winners = np.empty(pooled.shape, np.uint16 if height * width < 2**16 else np.uint32)
        _on_threads(lambda part: _pool(keys, spans[part], magnitude, pooled[part], winners[part]), len(spans))
        ctx.winners = winners
        return torch.from_numpy(pooled).view(features.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        height, width, channels = ctx.shape
        bits = _bits(gradient)
        sums = np.zeros((height * width + 1, channels), np.float32)  # empty bins go to the last row
        # Threads share out the channels, so every sum is taken in the same order however many run.
        _on_threads(lambda part: _unpool(bits, ctx.winners, part.start, part.stop, sums), channels)
        return torch.from_numpy(sums[:-1]).view(ctx.shape).to(gradient.dtype), None


def _bits(values: Tensor) -> Bits:
    return values.detach().contiguous().view(BITS[values.dtype]).numpy()


def _on_threads(work: Callable[[slice], None], count: int) -> None:
    threads = torch.get_num_threads()
    cuts = [count * part // threads for part in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, [slice(*span) for span in pairwise(cuts)]))


@njit(cache=True, nogil=True)
def _pool(keys: Bits, spans: Ints, magnitude: int, pooled: Bits, winners: Cells) -> None:
    height, width, channels = keys.shape
    for row in range(len(spans)):
        x1, y1, x2, y2 = spans[row]
        best, winner = pooled[row], winners[row]
        if x2 <= x1 or y2 <= y1:
            best[:], winner[:] = 0, height * width
            continue
        for channel in range(channels):
            best[channel], winner[channel] = keys[y1, x1, channel], y1 * width + x1
        for y in range(y1, y2):
            for x in range(x1 + (y == y1), x2):
                cell = keys[y, x]
                for channel in range(channels):
                    winner[channel] = y * width + x if cell[channel] > best[channel] else winner[channel]
                    best[channel] = max(best[channel], cell[channel])
        for channel in range(channels):
            best[channel] ^= magnitude if best[channel] < 0 else 0


@njit(cache=True, nogil=True)
def _unpool(gradient: Bits, winners: Cells, start: int, stop: int, sums: Floats) -> None:
    shift = 32 - 8 * gradient.itemsize  # bf16 is the upper half of float32
    for row in range(len(gradient)):
        for channel in range(np.uint64(start), np.uint64(stop)):
            sums[winners[row, channel], channel] += np.int32(gradient[row, channel] << shift).view(np.float32)
