"""Graph-based segmentation (Felzenszwalb and Huttenlocher, 2004) of pixels with four neighbours.

Indices are unsigned, which spares Numba its check for negative ones.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numba import njit
from numpy.typing import NDArray

from boxless.core.records import Floats

Ids = NDArray[np.uint32]
Weights = NDArray[np.uint16]  # [2, H * W]: of the edges to the right, and of those downwards
STEPS = 4  # weights are rounded to 1 / STEPS of a grey level, for a counting sort
NO_EDGE = 442 * STEPS  # 442 > 255 * sqrt(3), the greatest distance between two colours


def segment(planes: Floats, thresholds: Iterable[float], min_size: int) -> Iterator[Ids]:
    """For each threshold k, the [H, W] segment numbers of [3, H, W] colours in 0..255."""
    _, height, width = planes.shape
    edges, ends = _sort_edges(_without_cycles(_edge_weights(planes), width))
    for k in thresholds:
        yield _join_pixels(edges, ends, height, width, int(k * STEPS), min_size)


@njit(cache=True, inline="always")
def find_root(parent: Ids, node: np.uint32) -> np.uint32:
    while parent[node] != node:
        parent[node] = parent[parent[node]]  # path halving
        node = parent[node]
    return node


@njit(cache=True, nogil=True)
def _edge_weights(planes: Floats) -> Weights:
    _, height, width = planes.shape
    a, b, c = planes[0].ravel(), planes[1].ravel(), planes[2].ravel()
    weights = np.full((2, height * width), NO_EDGE, np.uint16)
    for direction, step in enumerate((1, width)):
        a2, b2, c2, out = a[step:], b[step:], c[step:], weights[direction]
        for i in range(len(a2)):
            da, db, dc = a[i] - a2[i], b[i] - b2[i], c[i] - c2[i]
            out[i] = np.int32(np.sqrt(da * da + db * db + dc * dc) * np.float32(STEPS) + np.float32(0.5))
    weights[0, width - 1 :: width] = NO_EDGE
    return weights


@njit(cache=True, nogil=True)
def _without_cycles(weights: Weights, width: int) -> Weights:
    """Drop the edge that sorts last in each square of four pixels: about 40% of all.

    It is in no minimum spanning tree, so by its turn its two ends have nearly always met.
    """
    top, left, right, bottom = weights[0], weights[1], weights[1, 1:], weights[0, width:]
    last = np.empty(len(bottom), np.uint8)
    for i in range(len(last)):  # of equal weights the later edge sorts last
        last[i] = max(4 * top[i], 4 * left[i] + 1, 4 * right[i] + 2, 4 * bottom[i] + 3) & 3
    last[width - 1 :: width] = 0  # no square starts in the last column, and its `top` is no edge
    for side, edges in enumerate((top, left, right, bottom)):
        for i in range(len(last)):
            edges[i] = NO_EDGE if last[i] == side else edges[i]
    return weights


@njit(cache=True, nogil=True)
def _sort_edges(weights: Weights) -> tuple[Ids, Ids]:
    """Edges (2 * pixel + direction) by rising weight, and where those of each weight end."""
    present = np.empty(weights.size, np.uint32)
    total = 0
    for pixel in range(weights.shape[1]):
        for direction in range(2):
            present[np.uint64(total)] = 2 * pixel + direction
            total += weights[direction, pixel] != NO_EDGE
    counts = np.zeros(NO_EDGE, np.uint32)
    for edge in present[:total]:
        counts[weights[edge & 1, edge >> 1]] += 1
    place = (np.cumsum(counts) - counts).astype(np.uint32)
    edges = np.empty(total, np.uint32)
    for edge in present[:total]:
        weight = weights[edge & 1, edge >> 1]
        edges[place[weight]] = edge
        place[weight] += 1
    return edges, place


@njit(cache=True, nogil=True)
def _join_pixels(edges: Ids, ends: Ids, height: int, width: int, k: int, min_size: int) -> Ids:
    parent = np.arange(height * width, dtype=np.uint32)
    sizes = np.ones(height * width, np.uint32)
    heaviest = np.zeros(height * width, np.uint16)  # inner edge
    refused = np.empty((len(edges), 2), np.uint32)
    refusals = start = 0
    for weight, end in enumerate(ends):
        for edge in edges[start:end]:
            pixel = np.uint32(edge >> 1)
            a = _find_near_root(parent, pixel)
            b = _find_near_root(parent, np.uint32(pixel + 1 + (edge & 1) * (width - 1)))
            if a == b:
                continue
            size_a, size_b = np.int64(sizes[a]), np.int64(sizes[b])
            if max((weight - heaviest[a]) * size_a, (weight - heaviest[b]) * size_b) <= k:
                heaviest[_unite(parent, sizes, a, b)] = weight
            elif min(size_a, size_b) < min_size:
                refused[refusals, 0], refused[refusals, 1] = a, b
                refusals += 1
        start = end
    for row in range(refusals):  # small segments join across their lightest edge
        a, b = _find_near_root(parent, refused[row, 0]), _find_near_root(parent, refused[row, 1])
        if a != b and min(sizes[a], sizes[b]) < min_size:
            _unite(parent, sizes, a, b)
    segments: Ids = _number_trees(parent)
    return segments.reshape(height, width)


@njit(cache=True, inline="always")
def _find_near_root(parent: Ids, node: np.uint32) -> np.uint32:
    """Two steps nearly always reach the root. Taking them blindly saves the mispredicted branches."""
    root: np.uint32 = find_root(parent, parent[parent[node]])
    parent[node] = root
    return root


@njit(cache=True, inline="always")
def _unite(parent: Ids, sizes: Ids, a: np.uint32, b: np.uint32) -> np.uint32:
    size_a, size_b = sizes[a], sizes[b]
    root = np.uint32(a ^ (a ^ b) * (size_a < size_b))  # the larger one, without a branch
    parent[a], parent[b], sizes[root] = root, root, size_a + size_b
    return root


@njit(cache=True, nogil=True)
def _number_trees(parent: Ids) -> Ids:
    """Each node's tree, numbered from 0."""
    tree = np.empty_like(parent)
    count = 0
    for node in range(len(parent)):
        if parent[node] == node:
            tree[node] = count
            count += 1
    for node in range(len(parent)):
        tree[node] = tree[_find_near_root(parent, np.uint32(node))]
    return tree
