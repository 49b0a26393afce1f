from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, label

from boxless.core.params.proposals import ProposalParams
from boxless.kernels.boxes import iou
from boxless.kernels.grouping import COLOUR, describe, group
from boxless.kernels.segmentation import STEPS, segment
from boxless.kernels.selective_search import selective_search

DEFAULTS = ProposalParams()


def painted(height, width, boxes=()):
    rng = np.random.default_rng(0)
    pixels = rng.integers(80, 110, (height, width, 3), np.uint8)
    for x1, y1, x2, y2 in boxes:
        pixels[y1:y2, x1:x2] += np.uint8([140, 60, 0])
    return pixels


def clouds(seed, height=30, width=41):
    noise = np.random.default_rng(seed).uniform(0, 255, (3, height, width))
    return gaussian_filter(noise, (0, 1, 1)).astype(np.float32)


def felzenszwalb_by_loops(planes, k, min_size):
    _, height, width = planes.shape

    def edge(a, b):
        return int(np.linalg.norm(planes[:, *a] - planes[:, *b]) * STEPS + 0.5), a, b

    edges, dropped = set(), set()
    for y, x in np.ndindex(height - 1, width - 1):
        a, b, c, d = (y, x), (y, x + 1), (y + 1, x), (y + 1, x + 1)
        square = [edge(a, b), edge(a, c), edge(b, d), edge(c, d)]
        edges.update(square)
        dropped.add(max(square))
    labels, inner = np.arange(height * width).reshape(height, width), {}
    for absorbing in (False, True):
        for weight, *ends in sorted(edges - dropped):
            sizes = {labels[end]: (labels == labels[end]).sum() for end in ends}
            close = all(weight <= inner.get(part, 0) + k * STEPS / size for part, size in sizes.items())
            if len(sizes) == 2 and (min(sizes.values()) < min_size if absorbing else close):
                a, b = sizes
                labels[labels == b], inner[a] = a, weight
    return labels


@pytest.mark.parametrize("seed", range(3))
def test_every_threshold_gives_the_segmentation_of_plain_loops(seed):
    for k, found in zip((20, 45), segment(clouds(seed), (20, 45), 6), strict=True):
        expected = felzenszwalb_by_loops(clouds(seed), k, 6)
        assert (
            len(set(zip(found.flat, expected.flat, strict=True)))
            == len(set(expected.flat))
            == found.max() + 1
        )
        assert found.max() > 10
        assert np.bincount(found.ravel()).min() >= 6


def test_the_histograms_of_a_ramp_by_hand():
    planes = np.zeros((3, 2, 4), np.float32)
    planes[0] = [0, 8, 16, 24]  # one pixel to a colour bin; the inner two rise by two slope bins
    (histogram,) = describe(planes, np.zeros((2, 4), np.uint32)).histograms
    np.testing.assert_allclose(3 * histogram[[0, 1, 2, 3, 32, 64]], [0.25] * 4 + [1, 1])
    flat_and_rising = 12 * histogram[COLOUR:].reshape(12, -1)[:, [8, 10]]
    np.testing.assert_allclose(flat_and_rising, [[0.5, 0.5], [1, 0], [0.5, 0.5], [0.5, 0.5], *[[1, 0]] * 8])


@pytest.mark.parametrize("by_colour", [True, False])
def test_grouping_merges_the_most_similar_neighbours_first(by_colour):
    planes = clouds(5)
    (segments,) = segment(planes, [40], 20)
    described = describe(planes, segments)
    counts = described.histograms * described.sizes[:, None]
    regions = [segments == part for part in range(segments.max() + 1)]

    def box(mask):
        ys, xs = np.nonzero(mask)
        return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]

    def similarity(pair):
        a, b = (regions[index] for index in pair)
        if label(a | b)[1] > 1:
            return -np.inf
        shared = np.minimum(*(counts[np.unique(segments[mask])].sum(axis=0) / mask.sum() for mask in (a, b)))
        x1, y1, x2, y2 = box(a | b)
        size, fill = 1 - (a | b).mean(), 1 - ((x2 - x1) * (y2 - y1) - (a | b).sum()) / a.size
        return by_colour * shared[:COLOUR].sum() + shared[COLOUR:].sum() + size + fill

    expected = [box(mask) for mask in regions]
    while len(regions) > 1:
        i, j = max(combinations(range(len(regions)), 2), key=similarity)
        regions.append(regions.pop(j) | regions.pop(i))
        expected.append(box(regions[-1]))
    assert len(expected) > 20
    assert group(described, by_colour).tolist() == expected


def test_boxes_are_distinct_on_the_image_and_cover_its_objects():
    objects = [(10, 20, 50, 45), (90, 60, 112, 120), (120, 0, 160, 30)]
    boxes = selective_search(painted(120, 160, objects), DEFAULTS)
    assert boxes.dtype == np.float32 and len(np.unique(boxes, axis=0)) == len(boxes)
    assert (boxes >= 0).all() and (boxes[:, 2:] <= (160, 120)).all()
    assert (boxes[:, 2:] - boxes[:, :2]).min() >= DEFAULTS.min_side
    assert iou(np.float32(objects), boxes).max(axis=1).min() > 0.8


def test_objects_across_the_blocks_of_a_large_image_are_found_whole():
    objects = [(680, 20, 720, 60), (1390, 10, 1490, 70), (400, 100, 1700, 190)]  # blocks meet at 700 and 1400
    boxes = selective_search(painted(200, 2100, objects), DEFAULTS)
    assert iou(np.float32(objects), boxes).max(axis=1).min() > 0.8
    assert boxes[0].tolist() == [0, 0, 2100, 200]


def test_the_seed_sets_the_order_and_threads_do_not():
    pixels = np.random.default_rng(0).integers(0, 256, (90, 90, 3), np.uint8)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: selective_search(pixels, DEFAULTS).tolist(), range(3))
    assert others == [first, first]
    reseeded = selective_search(pixels, ProposalParams(seed=1)).tolist()
    assert reseeded != first and sorted(reseeded) == sorted(first)
    assert selective_search(pixels, ProposalParams(max_count=9)).tolist() == first[:9]


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (2, 1), (3, 3), (1, 8000), (8000, 1), (15, 300)])
def test_an_image_thinner_than_any_box_gives_itself(shape):
    assert selective_search(painted(*shape), DEFAULTS).tolist() == [[0, 0, *shape[::-1]]]


@pytest.mark.parametrize("value", [0, 255])
@pytest.mark.parametrize("shape", [(64, 80), (40, 2500)])
def test_a_flat_image_gives_only_itself(shape, value):
    assert selective_search(np.full((*shape, 3), value, np.uint8), DEFAULTS).tolist() == [
        [0, 0, *shape[::-1]]
    ]


def test_a_pool_changes_no_box():
    pixels = (
        np.random.default_rng(0).integers(256, size=(12, 12, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    )
    with ThreadPoolExecutor(2) as pool:
        found = selective_search(pixels, ProposalParams(), pool)
    assert len(found) > 10 and np.array_equal(found, selective_search(pixels, ProposalParams()))
