import numpy as np
import pytest
import torch
from torch.nn import functional

from boxless.core.params.detection import FeatureParams
from boxless.models.device import Compute
from boxless.models.frozen import frozen_features
from boxless.models.windows import spans


class CellMeans:
    stride, channels = 4, 3

    def __call__(self, pixels):
        assert max(pixels.shape[2:]) <= 32
        return functional.avg_pool2d(pixels.float(), 4)


def test_spans_own_every_cell_once_and_keep_off_inner_edges():
    for length in range(1, 200):
        parts = spans(length, limit=32, overlap=4)
        assert [cell for part in parts for cell in range(length)[part.owned]] == list(range(length))
        for part in parts:
            assert part.seen.stop - part.seen.start <= 32
            assert part.seen.start == 0 or part.owned.start - part.seen.start >= 2
            assert part.seen.stop == length or part.seen.stop - part.owned.stop >= 2


@pytest.mark.parametrize("shape", [(4, 4), (32, 32), (36, 100), (200, 8)])
def test_windows_join_into_the_map_of_the_whole_image(shape):
    pixels = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    params, compute = FeatureParams(zoom=1, window=32), Compute(torch.device("cpu"), bf16=False)
    expected = pixels.reshape(shape[0] // 4, 4, shape[1] // 4, 4, 3).mean((1, 3))
    np.testing.assert_allclose(frozen_features(CellMeans(), pixels, params, compute), expected, atol=0.1)


def test_windows_that_disagree_fade_into_each_other():
    class WindowNumbers:
        stride, channels, calls = 1, 1, 0

        def __call__(self, pixels):
            self.calls += 1
            return torch.full_like(pixels[:, :1], 8.0 * (self.calls - 1), dtype=torch.float32)

    params, compute = FeatureParams(zoom=1, window=32), Compute(torch.device("cpu"), bf16=False)
    row = frozen_features(WindowNumbers(), np.zeros((1, 60, 3), np.uint8), params, compute)[0, :, 0]
    assert row.tolist() == [0] * 28 + [1, 3, 5, 7] + [8] * 28
