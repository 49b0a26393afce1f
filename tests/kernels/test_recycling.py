import numpy as np
import pytest
import torch

from boxless.kernels.recycling import Recycler


@pytest.mark.parametrize("hold", [lambda array: array[1:].T, lambda array: torch.from_numpy(array)[1:]])
def test_memory_is_used_again_only_when_no_view_is_left(hold):
    recycler = Recycler()
    first = recycler.empty((4, 5), np.int32)
    address, view = first.ctypes.data, hold(first)
    del first
    assert recycler.empty((4, 4), np.int32).ctypes.data != address
    del view
    assert recycler.empty((3, 5), np.int16).ctypes.data == address
    assert recycler.empty((40, 5), np.int32).shape == (40, 5)
