"""One box for each object, from the boxes of overlapping windows.

Two windows' boxes show one object if they agree within the ground that both windows saw. That holds
for two whole views, for a whole view and a piece, and for two pieces of an object longer than the
overlap; it does not hold for two objects that touch.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from boxless.core.records import Bools, Detections, Floats, Ints
from boxless.inference.windows import Window
from boxless.kernels.boxes import iou

MIN_AGREEMENT = 0.3  # IoU


def join_windows(found: Mapping[Window, Detections], width: int, height: int, margin: float) -> Detections:
    """`found` is in the raster's pixels. A box within `margin` of a window's inner edge may be a piece."""
    every = Detections.join(list(found.values()))
    counts = [len(each) for each in found.values()]
    seen = np.repeat(np.reshape([window.box for window in found], (-1, 4)), counts, axis=0)
    cores = np.repeat(np.reshape([window.core for window in found], (-1, 4)), counts, axis=0)
    inner = seen != (0, 0, width, height)
    is_piece = (inner & (np.abs(every.boxes - seen) <= margin)).any(axis=1)

    # A box that no other window confirms counts only in its window's core, so no ground counts twice.
    centres = (every.boxes[:, :2] + every.boxes[:, 2:]) / 2
    keep = np.asarray(((centres >= cores[:, :2]) & (centres <= cores[:, 2:])).all(axis=1))
    for rows in _groups(_links(found)):
        keep[rows] = False
        keep[rows[0]] = True
        every.boxes[rows[0]] = _outline(every[rows], is_piece[rows])
        every.scores[rows[0]] = every.scores[rows].max()
    kept = every[keep]
    return kept[np.argsort(-kept.scores, kind="stable")]


def _outline(views: Detections, is_piece: Bools) -> Floats:
    """The best whole view of an object, or else the union of its pieces."""
    if is_piece.all():
        return np.concatenate([views.boxes[:, :2].min(axis=0), views.boxes[:, 2:].max(axis=0)])
    whole = views[~is_piece]
    box: Floats = whole.boxes[whole.scores.argmax()]
    return box


def _links(found: Mapping[Window, Detections]) -> Iterator[tuple[int, int]]:
    """Pairs of rows, counted through all the windows, that show one object."""
    first_row = dict(zip(found, np.cumsum([0, *map(len, found.values())]), strict=False))
    at = {(window.row, window.column): window for window in found}
    for window in found:
        for down, across in ((0, 1), (1, -1), (1, 0), (1, 1)):
            if other := at.get((window.row + down, window.column + across)):
                low = np.maximum(window.box[:2], other.box[:2])
                high = np.minimum(window.box[2:], other.box[2:])
                for a, b in _pairs(found[window], found[other], np.tile(low, 2), np.tile(high, 2)):
                    yield first_row[window] + a, first_row[other] + b


def _pairs(ours: Detections, theirs: Detections, low: Ints, high: Ints) -> Iterator[tuple[int, int]]:
    """Match one to one, the surest first, by the parts that lie between `low` and `high`."""
    our_rows, our_parts = _parts(ours.boxes, low, high)
    their_rows, their_parts = _parts(theirs.boxes, low, high)
    agreement = iou(our_parts, their_parts)
    same_class = ours.labels[our_rows, None] == theirs.labels[their_rows]
    i, j = np.nonzero(same_class & (agreement > MIN_AGREEMENT))
    a, b = our_rows[i], their_rows[j]
    taken_a, taken_b = set(), set()
    for pair in np.argsort(-agreement[i, j] * ours.scores[a] * theirs.scores[b], kind="stable"):
        if a[pair] not in taken_a and b[pair] not in taken_b:
            taken_a.add(a[pair])
            taken_b.add(b[pair])
            yield a[pair], b[pair]


def _parts(boxes: Floats, low: Ints, high: Ints) -> tuple[Ints, Floats]:
    parts = boxes.clip(low, high).astype(np.float32)
    rows = np.flatnonzero((parts[:, 2:] > parts[:, :2]).all(axis=1))
    return rows, parts[rows]


def _groups(links: Iterator[tuple[int, int]]) -> list[Ints]:
    """Connected rows, by union-find."""
    parent: dict[int, int] = {}

    def root(row: int) -> int:
        while parent.setdefault(row, row) != row:
            row = parent[row]
        return row

    for a, b in links:
        parent[root(b)] = root(a)
    groups = defaultdict(list)
    for row in parent:
        groups[root(row)].append(row)
    return [np.array(rows) for rows in groups.values()]
