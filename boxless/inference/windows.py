"""Cutting a raster of any size into windows, and reading them as they are needed."""

import math
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

from boxless.core.records import Bools, Pixels
from boxless.data.rasters import Raster

Box = tuple[int, int, int, int]  # x1, y1, x2, y2 in source pixels
Span = tuple[int, int]


@dataclass(frozen=True)
class Window:
    box: Box  # what is read
    core: Box  # what it answers for; the cores of a grid cover the raster once
    row: int
    column: int


def overlapping_windows(width: int, height: int, side: int, overlap: int) -> list[Window]:
    """The fewest windows of at most `side` that share `overlap` with their neighbours, row by row."""

    def spans(length: int) -> list[tuple[Span, Span]]:
        count = max(1, math.ceil((length - overlap) / (side - overlap)))
        # Equal windows: full-sized ones would overlap by more, and cost up to four times as much.
        starts = [index * (length - overlap) // count for index in range(count + 1)]
        seams = [0, *(start + overlap // 2 for start in starts[1:-1]), length]
        read = [(start, following + overlap) for start, following in pairwise(starts)]
        return list(zip(read, pairwise(seams), strict=True))

    return _grid(spans(width), spans(height))


def cell_windows(width: int, height: int, side: int) -> list[Window]:
    """A regular grid. A short cell on the right or bottom edge is read with enough of its neighbour."""

    def spans(length: int) -> list[tuple[Span, Span]]:
        cores = pairwise([*range(0, length, side), length])
        return [((max(0, end - side), end), (start, end)) for start, end in cores]

    return _grid(spans(width), spans(height))


def read_windows(
    raster: Raster, windows: Sequence[Window], scale: float
) -> Generator[tuple[Window, Pixels, Bools], None, None]:
    """Each window with its pixels and which of them hold data. The next is read while the caller works.

    Close this iterator before the raster, since closing waits for that read.
    """

    def read(window: Window) -> tuple[Window, Pixels, Bools]:
        x1, y1, x2, y2 = window.box
        return window, *raster.read(x1, y1, x2 - x1, y2 - y1, scale)

    with ThreadPoolExecutor(1) as reader:
        ready = read(windows[0])
        for window in windows[1:]:
            coming = reader.submit(read, window)
            yield ready
            ready = coming.result()
        yield ready


def _grid(across: list[tuple[Span, Span]], down: list[tuple[Span, Span]]) -> list[Window]:
    return [
        Window((x[0], y[0], x[1], y[1]), (core_x[0], core_y[0], core_x[1], core_y[1]), row, column)
        for row, (y, core_y) in enumerate(down)
        for column, (x, core_x) in enumerate(across)
    ]
