import numpy as np
import pytest
from scipy.io import savemat

from boxless.core.errors import DatasetError
from boxless.data.proposal_files import read_proposals
from boxless.data.tables import proposals_table, write_table
from tests.data.files import write

SIZES = {"im/001.jpg": (40, 30), "im/002.jpg": (40, 30)}
MATLAB = {"001": [[1, 1, 30, 40]], "002": [[7, 11, 24, 30], [2, 3, 4, 5]]}
EDGES = {"im/001.jpg": [[0, 0, 40, 30]], "im/002.jpg": [[10, 6, 30, 24], [2, 1, 5, 4]]}


def save_cells(path, boxes):
    cells = np.empty(len(boxes), object)
    cells[:] = [np.uint16(each) for each in boxes.values()]
    savemat(path, {"images": np.array(list(boxes), object), "boxes": cells})
    return path


def test_cell_arrays_files_per_image_and_parquet_agree(tmp_path):
    (tmp_path / "each").mkdir()
    for name, boxes in MATLAB.items():
        savemat(tmp_path / f"each/{name}.mat", {"boxes": np.float64(boxes)})
    write_table(
        proposals_table({name[3:]: np.float32(b) for name, b in EDGES.items()}), tmp_path / "p.parquet"
    )
    for path in (save_cells(tmp_path / "p.mat", MATLAB), tmp_path / "each", tmp_path / "p.parquet"):
        assert {name: boxes.tolist() for name, boxes in read_proposals(path, SIZES).items()} == EDGES


def test_bad_files_are_explained(tmp_path):
    for path, cause in (
        (save_cells(tmp_path / "a.mat", MATLAB | {"001": [[1, 1, 40, 30]]}), "y comes first"),
        (
            save_cells(tmp_path / "b.mat", {"002": MATLAB["002"], "9": [[1] * 4]}),
            "no proposals for im/001.jpg",
        ),
        (write(tmp_path / "c.mat", "not a MATLAB file" * 20), "cannot be read"),
        (tmp_path / "d.mat", "no proposals here"),
    ):
        with pytest.raises(DatasetError, match=cause):
            read_proposals(path, SIZES)
