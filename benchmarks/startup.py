"""How long `boxless --help` takes, and whether the kernels compile again after their first use."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Row, side_by_side


def measure() -> Iterator[Row]:
    ask = partial(subprocess.check_output, [sys.executable, "-m", "boxless", "--help"])
    yield Row("`boxless --help`", "", side_by_side(ask, repeats=7)[0], None, 0.3)
    _, second = (int(subprocess.check_output([sys.executable, "-m", __name__])) for _ in range(2))
    yield Row("Numba kernels compiled after the first use", "", second, None, 0, "kernels")


def count_compilations() -> int:
    """Call every kernel, and count those that Numba did not find in its cache."""
    import numpy as np
    import torch
    from numba.core.event import install_recorder

    from boxless.core.params.proposals import ProposalParams
    from boxless.data.tables import DETECTIONS, TRUTH
    from boxless.kernels.boxes import iou, nms
    from boxless.kernels.roi_pool import max_roi_pool
    from boxless.kernels.selective_search import selective_search
    from boxless.metrics.matching import match
    from boxless.models.context_pool import context_pool

    with install_recorder("numba:compile") as recorder:
        boxes = selective_search(np.zeros((32, 32, 3), np.uint8), ProposalParams())
        nms(boxes, iou(boxes, boxes)[0], 0.5)
        match(DETECTIONS.empty_table(), TRUTH.empty_table())
        context_pool(torch.ones(8, 8, 2, requires_grad=True), torch.tensor(boxes), 2, 0.25).sum().backward()
        for dtype in (torch.float32, torch.bfloat16):
            max_roi_pool(
                torch.ones(2, 8, 8, dtype=dtype, requires_grad=True), torch.tensor(boxes)
            ).sum().backward()
    return sum(event.is_start for _, event in recorder.buffer)


if __name__ == "__main__":
    print(count_compilations())
