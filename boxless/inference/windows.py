"""Cutting a raster of any size into windows, and reading them as they are needed."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

from boxless.core.records import Bools, Pixels
from boxless.data.rasters import Raster
from boxless.models.windows import Span, spans

Box = tuple[int, int, int, int]  # x1, y1, x2, y2 in source pixels


@dataclass(frozen=True)
class Window:
    box: Box  # what is read
    core: Box  # what it answers for; the cores of a grid cover the raster once
    row: int
    column: int


def overlapping_windows(width: int, height: int, side: int, overlap: int, full: bool = False) -> list[Window]:
    """The fewest windows of at most `side` that share `overlap` with their neighbours, row by row.

    They are as small as that allows, unless `full` grows them to `side`.
    """

    def along(length: int) -> list[Span]:
        least = spans(length, side, overlap)
        if not full or length <= side:
            return least
        starts = [min(span.seen.start, length - side) for span in least]
        return [
            Span(slice(start, start + side), span.owned) for start, span in zip(starts, least, strict=True)
        ]

    return _grid(along(width), along(height))


def cell_windows(width: int, height: int, side: int) -> list[Window]:
    """A regular grid. A short cell on the right or bottom edge is read with enough of its neighbour."""

    def cells(length: int) -> list[Span]:
        cores = pairwise([*range(0, length, side), length])
        return [Span(slice(max(0, end - side), end), slice(start, end)) for start, end in cores]

    return _grid(cells(width), cells(height))


def read_windows(
    raster: Raster, windows: Sequence[Window], scale: float
) -> Generator[tuple[Window, Pixels, Bools]]:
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


def _grid(across: list[Span], down: list[Span]) -> list[Window]:
    def box(x: slice, y: slice) -> Box:
        return x.start, y.start, x.stop, y.stop

    return [
        Window(box(x.seen, y.seen), box(x.owned, y.owned), row, column)
        for row, y in enumerate(down)
        for column, x in enumerate(across)
    ]
