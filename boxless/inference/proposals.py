"""Proposals of image files, and their table."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from boxless.core.files import atomic
from boxless.core.params.proposals import ProposalParams
from boxless.core.records import Floats, Radiometry
from boxless.data.rasters import open_raster
from boxless.data.sources import Values
from boxless.data.spreadsheet import escape_text
from boxless.data.tables import PROPOSALS, proposals_table
from boxless.kernels.selective_search import selective_search

CORES = cv2.getNumberOfCPUs()  # unlike os.cpu_count, it heeds affinity and a container's quota
GROUP_ROWS = 250_000


def find_proposals(
    source: Path | Values, radiometry: Radiometry, scale: float, params: ProposalParams
) -> Floats:
    """Search the image enlarged by `scale`. The boxes are in the file's own pixels."""
    with open_raster(source, radiometry) as raster:
        pixels = raster.read(0, 0, raster.width, raster.height, scale)[0]
    height, width = pixels.shape[:2]
    zoom = np.array([raster.width / width, raster.height / height] * 2)
    return np.asarray(selective_search(pixels, params) * zoom, np.float32)


def write_proposals(proposals: Iterable[tuple[str, Floats]], path: Path) -> None:
    """Write Parquet, or CSV by the suffix, holding only one row group at a time."""
    as_csv = path.suffix.lower() == ".csv"
    with atomic(path) as draft:
        writer = (
            pyarrow.csv.CSVWriter(draft, PROPOSALS)
            if as_csv
            else pq.ParquetWriter(draft, PROPOSALS, compression="zstd")
        )
        with writer:
            for table in _row_groups(proposals):
                writer.write_table(escape_text(table) if as_csv else table)


def _row_groups(proposals: Iterable[tuple[str, Floats]]) -> Iterator[pa.Table]:
    group, rows = {}, 0
    for name, boxes in proposals:
        group[name] = boxes
        rows += len(boxes)
        if rows >= GROUP_ROWS:
            yield proposals_table(group)
            group, rows = {}, 0
    if group:
        yield proposals_table(group)
