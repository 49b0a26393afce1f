"""Large arrays whose memory is used again, since mapping fresh pages can cost more than filling them."""

import weakref
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Recycler:
    """Like `np.empty`, but keeps the largest block that has fallen out of use for the next call."""

    def __init__(self) -> None:
        self._spare: dict[str, NDArray[np.uint8]] = {}  # a dict, because `pop` is atomic across threads

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size = prod(shape) * np.dtype(dtype).itemsize
        block = self._spare.pop("block", None)
        if block is None or len(block) < size:
            block = np.empty(size, np.uint8)
        # Through a memoryview, so that every view of the result keeps `lease` alive and not just `block`.
        lease = np.frombuffer(block.data[:size], dtype)
        weakref.finalize(lease, self._give_back, block)
        return lease.reshape(shape)

    def _give_back(self, block: NDArray[np.uint8]) -> None:
        if len(block) > len(self._spare.get("block", ())):
            self._spare["block"] = block
