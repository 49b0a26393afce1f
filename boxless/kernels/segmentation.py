"""Graph-based segmentation (Felzenszwalb and Huttenlocher, 2004) at several thresholds at once.

Only the lowest threshold visits every pixel. The others go on from its components, along the few
edges that it refused. Indices are unsigned, which spares Numba its check for negative ones.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from boxless.core.records import Floats

Ids = NDArray[np.uint32]
STEPS = 4  # edge weights are rounded to 1 / STEPS of a grey level, for a counting sort
LEVELS = 442 * STEPS  # 442 > 255 * sqrt(3), the greatest distance between two colours


@dataclass(frozen=True)
class Segmentations:
    """Segmentations of one image, as unions of atoms: the pieces that none of them splits."""

    atom_of_pixel: Ids  # [H, W]
    segment_of_atom: Ids  # [thresholds, atoms], each row numbered from 0
    borders: Ids  # [E, 2] the atoms that touch


def segment(planes: Floats, thresholds: tuple[float, ...], min_size: int) -> Segmentations:
    """Segment [3, H, W] colours in 0..255, whose pixels each have four neighbours."""
    _, height, width = planes.shape
    edges, ends = _sort_edges(_edge_weights(planes))
    component_of_pixel, sizes, inner, links = _join_pixels(
        edges, ends, height, width, min(thresholds) * STEPS
    )
    links = _first_links(links, len(sizes))
    segments = np.stack([_join_components(sizes, inner, links, k * STEPS, min_size) for k in thresholds])

    atom = np.zeros(len(sizes), np.int64)  # of each component
    for row in segments:
        _, example, atom = np.unique(atom * len(sizes) + row, return_index=True, return_inverse=True)
    atoms = atom.astype(np.uint32)
    return Segmentations(
        atoms.take(component_of_pixel).reshape(height, width),
        segments.take(example, axis=1),
        _first_links(atoms.take(links[:, :2]), len(example)),
    )


@njit(cache=True, inline="always")
def find_root(parent: Ids, node: np.uint32) -> np.uint32:
    while parent[node] != node:
        parent[node] = parent[parent[node]]  # path halving
        node = parent[node]
    return node


@njit(cache=True, nogil=True)
def _edge_weights(planes: Floats) -> NDArray[np.uint16]:
    """[H, W, 2]: to the right and downwards. Edges that leave the image weigh LEVELS."""
    _, height, width = planes.shape
    a, b, c = planes[0].ravel(), planes[1].ravel(), planes[2].ravel()
    weights = np.full((2, height * width), LEVELS, np.uint16)
    for direction, step in enumerate((1, width)):
        a2, b2, c2, out = a[step:], b[step:], c[step:], weights[direction]
        for i in range(len(a2)):
            da, db, dc = a[i] - a2[i], b[i] - b2[i], c[i] - c2[i]
            out[i] = np.int32(np.sqrt(da * da + db * db + dc * dc) * np.float32(STEPS) + np.float32(0.5))
    weights[0, width - 1 :: width] = LEVELS
    return weights


@njit(cache=True, nogil=True)
def _sort_edges(weights: NDArray[np.uint16]) -> tuple[Ids, Ids]:
    """Edges (2 * pixel + direction) by rising weight, and where those of each weight end."""
    counts = np.zeros(LEVELS + 1, np.uint32)
    for weight in weights.ravel():
        counts[weight] += 1
    place = (np.cumsum(counts) - counts).astype(np.uint32)
    edges = np.empty(weights.size, np.uint32)
    for pixel in range(weights.shape[1]):
        for direction in range(2):
            weight = weights[direction, pixel]
            edges[place[weight]] = 2 * pixel + direction
            place[weight] += 1
    return edges, place[:LEVELS]


@njit(cache=True, nogil=True, error_model="numpy")
def _join_pixels(edges: Ids, ends: Ids, height: int, width: int, k: float) -> tuple[Ids, Ids, Ids, Ids]:
    """Each pixel's component; their sizes and heaviest inner edges; the (a, b, weight) edges between them."""
    count = height * width
    parent = np.arange(count, dtype=np.uint32)
    state = np.zeros((count, 2), np.uint32)  # a root's size and heaviest edge share a cache line
    state[:, 0] = 1
    refused = np.empty((len(edges), 3), np.uint32)
    refusals = start = 0
    for weight, end in enumerate(ends):
        for edge in edges[start:end]:
            pixel = np.uint32(edge >> 1)
            a = find_root(parent, pixel)
            b = find_root(parent, np.uint32(pixel + (width if edge & 1 else 1)))
            if a == b:
                continue
            size_a, size_b = np.int64(state[a, 0]), np.int64(state[b, 0])
            if max((weight - state[a, 1]) * size_a, (weight - state[b, 1]) * size_b) <= k:
                large, small = (a, b) if size_a >= size_b else (b, a)
                parent[small] = large
                state[large, 0], state[large, 1] = size_a + size_b, weight
            else:
                refused[refusals, 0], refused[refusals, 1], refused[refusals, 2] = a, b, weight
                refusals += 1
        start = end
    component, roots = _number_trees(parent)
    for row in range(refusals):
        refused[row, 0], refused[row, 1] = component[refused[row, 0]], component[refused[row, 1]]
    return component, state[roots, 0], state[roots, 1], refused[:refusals]


@njit(cache=True, nogil=True)
def _number_trees(parent: Ids) -> tuple[Ids, Ids]:
    """Each node's tree, numbered from 0, and each tree's root."""
    tree, roots = np.empty_like(parent), np.empty_like(parent)
    count = 0
    for node in range(len(parent)):
        if parent[node] == node:
            tree[node], roots[count] = count, node
            count += 1
    for node in range(len(parent)):
        tree[node] = tree[find_root(parent, parent[node])]
    return tree, roots[:count]


@njit(cache=True, nogil=True)
def _first_links(links: Ids, count: int) -> Ids:
    """Thin out the rows that join a node to itself or repeat an earlier pair.

    A hash table with one pair to a slot misses a few repeats, which only cost time later.
    """
    bits = int(np.log2(8 * count)) + 1
    seen = np.zeros(1 << bits, np.uint64)
    kept = np.empty(len(links), np.uint32)
    total = 0
    for row in range(len(links)):
        a, b = links[row, 0], links[row, 1]
        pair = np.uint64(min(a, b)) << np.uint64(32) | np.uint64(max(a, b))
        slot = pair * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)
        kept[total] = row
        total += (a != b) & (seen[slot] != pair)
        seen[slot] = pair
    return links[kept[:total]]


@njit(cache=True, nogil=True)
def _join_components(sizes: Ids, inner: Ids, links: Ids, k: float, min_size: int) -> Ids:
    """Each component's segment: first by the rule at threshold `k`, then absorbing the small ones."""
    parent = np.arange(len(sizes), dtype=np.uint32)
    size, heaviest = sizes.astype(np.int64), inner.astype(np.int64)
    for absorbing in (False, True):
        for row in range(len(links)):
            a, b, weight = find_root(parent, links[row, 0]), find_root(parent, links[row, 1]), links[row, 2]
            if a == b:
                continue
            if absorbing:
                joins = min(size[a], size[b]) < min_size
            else:
                joins = max((weight - heaviest[a]) * size[a], (weight - heaviest[b]) * size[b]) <= k
            if joins:
                large, small = (a, b) if size[a] >= size[b] else (b, a)
                parent[small] = large
                size[large] += size[small]
                heaviest[large] = max(heaviest[a], heaviest[b], weight)
    segment_of_component: Ids = _number_trees(parent)[0]
    return segment_of_component
