"""Large arrays whose memory is used again, since mapping fresh pages can cost more than filling them."""

import weakref
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Recycler:
    """Like `np.empty`, but keeps the blocks that fall out of use: never more than were in use at once."""

    def __init__(self) -> None:
        self._spare: list[NDArray[np.uint8]] = []

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size = prod(shape) * np.dtype(dtype).itemsize
        try:
            block = self._spare.pop()  # atomic across threads
        except IndexError:
            block = np.empty(size, np.uint8)
        if len(block) < size:
            block = np.empty(size, np.uint8)
        # Through a memoryview, so that every view of the result keeps `lease` alive and not just `block`.
        lease = np.frombuffer(block.data[:size], dtype)
        weakref.finalize(lease, self._spare.append, block)
        return lease.reshape(shape)
