"""Max RoI pooling, forward and backward, at the paper's size: 2,000 real proposals on a 688 px image."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torchvision.ops import roi_pool

from benchmarks.harness import Row, side_by_side
from benchmarks.selective_search import read_tiles, search
from boxless.kernels.roi_pool import max_roi_pool

SIDE, STRIDE, CHANNELS, BOXES = 688, 8, 512, 2000


def measure() -> Iterator[Row]:
    torch.manual_seed(0)
    torch.set_num_threads(1)  # torchvision's CPU kernel has one thread; ours could take more
    found = torch.cat([torch.from_numpy(search(pixels)) * SIDE / len(pixels) for pixels, _ in read_tiles(8)])
    boxes = found[torch.randperm(len(found))[:BOXES]] / STRIDE
    features = torch.randn(1, CHANNELS, SIDE // STRIDE, SIDE // STRIDE).relu()
    upstream = torch.randn(len(boxes), CHANNELS, 7, 7)

    def ours_in(dtype: torch.dtype) -> Callable[[], None]:
        inputs = (each.to(dtype, memory_format=torch.channels_last) for each in (features, upstream))
        return partial(_step, lambda x: max_roi_pool(x[0], boxes), *inputs)

    theirs, *ours = side_by_side(
        partial(_step, lambda x: roi_pool(x, [boxes], 7), features, upstream),
        ours_in(torch.float32),
        ours_in(torch.bfloat16),
        clock=time.process_time,
    )
    for name, each in zip(("float32", "bf16"), ours, strict=True):
        what = f"RoI pooling and its backward pass, {len(boxes)} boxes, {name}, per core"
        yield Row(what, "torchvision, float32", 1e3 * each, 1e3 * theirs, 10, "ms")


def _step(pool: Callable[[Tensor], Tensor], features: Tensor, upstream: Tensor) -> None:
    features = features.detach().requires_grad_()
    torch.autograd.grad(pool(features), features, upstream)
