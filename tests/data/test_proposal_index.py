import numpy as np

from boxless.data.proposal_index import ProposalIndex
from boxless.data.tables import proposals_table, write_table


def test_every_image_gets_its_own_boxes_across_batches(tmp_path):
    rng = np.random.default_rng(0)
    counts = [1, 65_535, 3, 140_000, 1, 2000]  # a batch is 65,536 rows
    given = {f"{number} é.png": rng.random((count, 4), np.float32) for number, count in enumerate(counts)}
    write_table(proposals_table(given), tmp_path / "proposals.parquet")
    index = ProposalIndex(tmp_path / "proposals.parquet", tmp_path)
    assert list(index) == list(given)
    for name in reversed(given):
        np.testing.assert_array_equal(index[name], given[name])
    assert [path.name for path in tmp_path.iterdir()] == ["proposals.parquet"]
