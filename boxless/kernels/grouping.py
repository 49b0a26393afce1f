"""Greedy grouping of segments by colour, texture, size and fill (Uijlings et al., 2013)."""

import heapq
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from boxless.core.records import Floats
from boxless.kernels.segmentation import Ids, find_root

Corners = NDArray[np.int32]  # [N, 4] boxes on whole pixels

# A region's histogram: 3 channels of colour, then 3 channels x 4 directions of signed slopes.
COLOUR_BINS, SLOPE_BINS = 32, 16
COLOUR = 3 * COLOUR_BINS
BINS = COLOUR + 12 * SLOPE_BINS
SLOPE_STEP = 8  # grey levels to a bin, between the pixels on either side
END = np.uint32(2**32 - 1)  # of a linked list


class Regions(NamedTuple):
    histograms: Floats  # [S, BINS]; colour and texture each sum to 1
    sizes: Floats  # [S] pixels
    boxes: Corners
    borders: Ids  # [E, 2] the pairs that touch


def describe(planes: Floats, segments: Ids) -> Regions:
    """From [3, H, W] colours and [H, W] segment numbers."""
    count = int(segments.max()) + 1
    return Regions(*_histograms(planes, segments, count), *_outlines(segments, count))


@njit(cache=True, nogil=True)
def _histograms(planes: Floats, segments: Ids, count: int) -> tuple[Floats, Floats]:
    _, height, width = planes.shape
    counts = np.zeros((count, BINS), np.uint32)
    bins = np.empty((15, width), np.uint16)
    for y in range(height):
        _bin_row(planes, y, bins)
        for x in range(width):
            row = segments[y, x]
            for feature in range(15):
                counts[row, bins[feature, x]] += 1
    histograms, sizes = np.empty((count, BINS), np.float32), np.empty(count, np.float32)
    for row in range(count):
        sizes[row] = counts[row, :COLOUR_BINS].sum()
        colour, texture = np.float32(1 / 3 / sizes[row]), np.float32(1 / 12 / sizes[row])
        for slot in range(BINS):
            histograms[row, slot] = np.float32(counts[row, slot]) * (colour if slot < COLOUR else texture)
    return histograms, sizes


@njit(cache=True, nogil=True)
def _outlines(segments: Ids, count: int) -> tuple[Corners, Ids]:
    """Boxes and touching pairs. Regions that touch do so at the start of a run in some row."""
    height, width = segments.shape
    boxes = np.zeros((count, 4), np.int32)
    boxes[:, 0], boxes[:, 1] = width, height
    borders, total = np.empty((2 * segments.size, 2), np.uint32), 0
    recent = np.full((count, 16), END, np.uint32)  # filters most repeats; the rest only cost time
    starts = np.empty(width + 1, np.uint32)
    for y in range(height):
        row, above = segments[y], segments[max(y - 1, 0)]
        starts[0], runs = 0, 1
        for x in range(1, width):
            starts[runs] = x
            runs += (row[x] != row[x - 1]) | (above[x] != above[x - 1])
        starts[runs] = width
        for run in range(runs):
            start, a = starts[run], row[starts[run]]
            boxes[a, 0], boxes[a, 1] = min(boxes[a, 0], start), min(boxes[a, 1], y)
            boxes[a, 2], boxes[a, 3] = max(boxes[a, 2], starts[run + 1]), y + 1
            for b in (above[start], row[max(start - 1, 0)]):
                low, high = min(a, b), max(a, b)
                borders[total, 0], borders[total, 1] = low, high
                total += (low != high) & (recent[low, high % 16] != high)
                recent[low, high % 16] = high
    return boxes, borders[:total]


@njit(cache=True, nogil=True)
def _bin_row(planes: Floats, y: int, bins: NDArray[np.uint16]) -> None:
    """The 15 histogram bins that each pixel of one row falls in."""
    _, height, width = planes.shape
    for channel in range(3):
        above, row, below = (
            planes[channel, max(y - 1, 0)],
            planes[channel, y],
            planes[channel, min(y + 1, height - 1)],
        )
        out = bins[channel]
        for x in range(width):
            out[x] = channel * COLOUR_BINS + np.int32(row[x] * np.float32(COLOUR_BINS / 256))
        sides = (
            (row[2:], row[:-2]),
            (below[1:], above[1:]),
            (below[2:], above[:-2]),
            (above[2:], below[:-2]),
        )
        for direction, (ahead, behind) in enumerate(sides):
            slope = 4 * channel + direction
            first = COLOUR + slope * SLOPE_BINS
            out = bins[3 + slope]
            out[0] = out[width - 1] = first + SLOPE_BINS // 2  # the end pixels count as flat
            out = out[1:]
            for x in range(width - 2):
                place = (ahead[x] - behind[x]) * np.float32(1 / SLOPE_STEP) + np.float32(SLOPE_BINS / 2 + 0.5)
                out[x] = first + min(max(int(np.int32(place)), 0), SLOPE_BINS - 1)


@njit(cache=True, nogil=True, fastmath={"reassoc", "nnan", "nsz"}, error_model="numpy")
def group(regions: Regions, by_colour: bool) -> Corners:
    """The boxes of S segments, then of the S - 1 regions made by merging the most similar neighbours.

    The heap holds one entry for each region, its best neighbour when last looked at. That bounds
    the similarity of all its pairs with older regions, so the top entry, if current, is the best pair.
    """
    # A merged region takes over the row of one of its parts, so rows are roots of `parent`.
    histograms, sizes, boxes = regions.histograms.copy(), regions.sizes.copy(), regions.boxes.copy()
    segments, image_area = len(sizes), sizes.sum()
    first, following, neighbour = _neighbour_lists(regions.borders, segments)
    parent = np.arange(segments, dtype=np.uint32)
    born = np.zeros(segments, np.int64)  # the merge that last changed each row
    visited = np.full(segments, -1, np.int64)
    made = np.empty((2 * segments - 1, 4), np.int32)
    made[:segments] = boxes
    heap = [(np.float32(-np.inf), row, row, -1) for row in range(segments)]  # all yet to be looked at

    merges = visit = 0
    while merges < segments - 1:
        _, a, b, when = heapq.heappop(heap)
        if parent[a] != a:
            continue
        if parent[b] == b and born[b] <= when:
            share = sizes[b] / (sizes[a] + sizes[b])
            kept, gone = histograms[a], histograms[b]
            for slot in range(BINS):
                kept[slot] += share * (gone[slot] - kept[slot])
            sizes[a] += sizes[b]
            for edge in range(2):
                boxes[a, edge] = min(boxes[a, edge], boxes[b, edge])
                boxes[a, edge + 2] = max(boxes[a, edge + 2], boxes[b, edge + 2])
            _append_list(first, following, a, b)
            parent[b] = a
            made[segments + merges] = boxes[a]
            merges += 1
            born[a] = merges

        visit += 1
        visited[a] = visit
        best, partner = np.float32(-np.inf), a
        link, first[a] = first[a], END
        while link != END:  # rebuilds the list without repeats
            other, after = find_root(parent, neighbour[link]), following[link]
            if visited[other] != visit:
                visited[other] = visit
                neighbour[link], following[link], first[a] = other, first[a], link
                similarity = np.float32(0)
                for slot in range(0 if by_colour else COLOUR, BINS):
                    similarity += min(histograms[a, np.uint64(slot)], histograms[other, np.uint64(slot)])
                # Size, 1 - (a + b) / image, and fill, 1 - (box - a - b) / image, add up to 2 - box / image.
                width = max(boxes[a, 2], boxes[other, 2]) - min(boxes[a, 0], boxes[other, 0])
                height = max(boxes[a, 3], boxes[other, 3]) - min(boxes[a, 1], boxes[other, 1])
                similarity -= np.float32(width * height) / image_area
                if similarity > best:
                    best, partner = similarity, int(np.int64(other))
            link = after
        heapq.heappush(heap, (-best, a, partner, merges))
    return made


@njit(cache=True, nogil=True)
def _neighbour_lists(borders: Ids, segments: int) -> tuple[Ids, Ids, Ids]:
    """Linked lists: each segment's first link, and each link's successor and neighbour."""
    first = np.full(segments, END, np.uint32)
    following, neighbour = np.empty(borders.size, np.uint32), np.empty(borders.size, np.uint32)
    for link in range(borders.size):
        a, b = borders[link // 2, link % 2], borders[link // 2, 1 - link % 2]
        neighbour[link], following[link], first[a] = b, first[a], link
    return first, following, neighbour


@njit(cache=True, inline="always")
def _append_list(first: Ids, following: Ids, a: int, b: int) -> None:
    last = first[a]  # never END: `a` has the neighbour `b`
    while following[last] != END:
        last = following[last]
    following[last] = first[b]
