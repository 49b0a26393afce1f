import numpy as np
import pytest

from boxless.metrics.threshold import map_threshold


@pytest.mark.parametrize(
    ("megapixels", "expected"), [(1, 0.9), (10, 0.76), (20, 0.63), (30, 0.5), (900, 0.5)]
)
def test_one_false_box_is_allowed_in_ten_megapixels(megapixels, expected):
    assert map_threshold(np.float32([0.625, 0.99, 0.2, 0.75]), megapixels) == expected
