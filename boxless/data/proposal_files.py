"""Proposals made elsewhere, in MATLAB or Parquet files.

Origins: a `.mat` row is y1, x1, y2, x2, counted from 1 with both corners included.
Parquet has the columns and pixel edges that `boxless proposals` writes.
"""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
lazy from scipy.io.matlab import MatReadError, loadmat

from boxless.core.errors import DatasetError
from boxless.core.records import Floats
from boxless.data.findings import Findings
from boxless.data.folders import list_files
from boxless.data.listing import Size
from boxless.data.names import match_names
from boxless.data.tables import PROPOSALS, proposals_by_image, read_table

SUFFIXES = (".mat", ".parquet")
SLACK = 2  # pixels by which a proposal may pass the image's edge


def read_proposals(path: Path, sizes: Mapping[str, Size]) -> dict[str, Floats]:
    """Every image's boxes, in their stored order, from one file or a folder of them."""
    files = [path / name for name in list_files(path)] if path.is_dir() else [path]
    files = [file for file in files if file.suffix.lower() in SUFFIXES and file.is_file()]
    if not files:
        raise DatasetError(f"{path}: no proposals here; give a .mat or .parquet file, or a folder of them")
    stored: dict[str, Floats] = {}
    for file in files:
        is_mat = file.suffix.lower() == ".mat"
        stored |= _read_mat(file) if is_mat else proposals_by_image(read_table(file, PROPOSALS))
    found = {image: stored[name] for name, image in match_names(stored, sizes, str(path)).items()}
    findings, proposals = Findings(), {}
    for image, size in sizes.items():
        boxes = found.get(image, np.zeros((0, 4), np.float32))
        limits = np.array(size * 2, np.float32)
        if not ((boxes >= -SLACK) & (boxes <= limits + SLACK)).all():
            findings.problems.append(
                f"{path}: proposals lie outside {image} ({size[0]} x {size[1]}); they must be in its pixels, "
                "and in a .mat file y comes first"
            )
        boxes = boxes.clip(0, limits)
        proposals[image] = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
        if len(proposals[image]) == 0:
            findings.problems.append(f"{path}: no proposals for {image}; add them, or unset data.proposals")
    findings.stop_on_problems()
    return proposals


def _read_mat(path: Path) -> dict[str, Floats]:
    """Cell arrays `boxes` and `images`; or one matrix, `boxes`, in a file named after its image."""
    try:
        fields = loadmat(path)
        boxes = next(fields[name] for name in ("boxes", "all_boxes", "proposals") if name in fields)
        if boxes.dtype != object:
            return {path.stem: _from_matlab(boxes)}
        names = [str(np.ravel(name)[0]).strip() for name in fields["images"].ravel()]
        return {name: _from_matlab(each) for name, each in zip(names, boxes.ravel(), strict=True)}
    except NotImplementedError as error:
        raise DatasetError(f"{path}: a MATLAB 7.3 file; save it again with `-v7`") from error
    except (MatReadError, zlib.error, OSError, ValueError, TypeError, LookupError, StopIteration) as error:
        raise DatasetError(
            f"{path}: cannot be read ({error!r}); it needs equally long cell arrays, "
            "`images` of names and `boxes` of N x 4 matrices"
        ) from error


def _from_matlab(rows: Any) -> Floats:
    corners = np.asarray(rows, np.float32) if rows.size else np.zeros((0, 4), np.float32)
    return np.asarray(corners[:, [1, 0, 3, 2]] - np.array([1, 1, 0, 0], np.float32))
