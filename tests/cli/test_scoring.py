import json

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from boxless.cli import app
from boxless.core.errors import BoxlessError
from boxless.core.params.proposals import ProposalParams
from boxless.data.maps import Frame
from boxless.data.results import write_results
from boxless.data.tables import DETECTIONS, PROPOSALS, proposals_by_image, read_table
from boxless.kernels.selective_search import selective_search

HEADER = "image,label,score,x1,y1,x2,y2\n"


def boxless(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture
def dataset(tmp_path):
    """VOC layout: one ship in `t1` (train), one in `s1` and one in `=s2` (test), and none in `s3` (test)."""
    root = tmp_path / "voc"
    for folder in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>10</xmax><ymax>10</ymax></bndbox>"
    for name in ("t1", "s1", "=s2", "s3"):
        ship = "" if name == "s3" else f"<object><name>ship</name>{box}</object>"
        (root / f"Annotations/{name}.xml").write_text(f"<annotation>{ship}</annotation>")
        cv2.imwrite(root / f"JPEGImages/{name}.jpg", np.zeros((32, 32, 3), np.uint8))
    (root / "ImageSets/Main/trainval.txt").write_text("t1\n")
    (root / "ImageSets/Main/test.txt").write_text("s1\n=s2\ns3\n")
    return root


def evaluate(dataset, rows, *options):
    (path := dataset.parent / "found.csv").write_text(HEADER + rows)
    result = boxless("evaluate", path, "--truth", dataset, "--json", *options)
    return json.loads(result.stdout), result.stderr


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".json"])
@pytest.mark.parametrize("spelling", ["{}", "{}.jpg", "elsewhere/{}.png"])
def test_every_format_and_spelling_gives_the_same_figure(dataset, tmp_path, suffix, spelling):
    names = [spelling.format(name) for name in ("s1", "s3", "=s2", "t1")]  # hit, false, hit, other split
    table = pa.table(
        [names, ["ship"] * 4, [0.9, 0.8, 0.7, 1], [0] * 4, [0] * 4, [10] * 4, [10] * 4], schema=DETECTIONS
    )
    write_results(table, dict.fromkeys(names, Frame(32, 32)), ["ship"], path := tmp_path / f"found{suffix}")
    metrics = json.loads(boxless("evaluate", path, "--truth", dataset, "--split", "test", "--json").stdout)
    assert metrics["map_voc07"] == pytest.approx(100 * (6 + 5 * 2 / 3) / 11, abs=1e-3)
    assert (metrics["split"], metrics["images"]) == ("test", 3)


def test_by_default_the_splits_with_a_detection_are_scored_whole(dataset):
    metrics, notes = evaluate(dataset, "s1,ship,0.9,0,0,10,10\nother,ship,1,0,0,5,5\ns1,car,1,0,0,5,5\n")
    assert (metrics["split"], metrics["map_all_points"]) == ("test", 50)
    assert "=s2" in notes and "other" in notes and "car" in notes


def test_the_training_split_also_gets_corloc(dataset):
    metrics, _ = evaluate(dataset, "t1,ship,0.9,0,0,10,10\n", "--split", "trainval")
    assert (metrics["split"], metrics["corloc"]) == ("train", 100)


def test_a_file_with_no_detection_scores_zero(dataset):
    assert evaluate(dataset, "", "--split", "test")[0]["map_voc07"] == 0


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("x9,ship,1,0,0,9,9\n", [], "none of its images .*x9"),
        ("s1,7,1,0,0,9,9\n", [], r"none of its labels \(7\).*ship"),
        ("s1,ship,1,0,0,9,9\ns1,ship,,0,0,9,9\n", [], "first number 2"),
        ("s1,ship,nan,0,0,9,9\n", [], "first number 1"),
        ("s1,ship,1,20,20,9,9\n", [], "x1 <= x2"),
        ("s1,ship,1,0,0,9,9\n", ["--split", "val"], "choose from test, train"),
        ("t1,ship,1,0,0,9,9\n", ["--split", "test"], "no detection is on a test image"),
    ],
)
def test_mistakes_are_named(dataset, rows, options, message):
    with pytest.raises(BoxlessError, match=message):
        evaluate(dataset, rows, *options)


@pytest.fixture
def images(tmp_path):
    """Each image's RGB pixels, with one bright 20 px square."""
    (folder := tmp_path / "images").mkdir()
    made = {}
    for seed, name in enumerate(["a.png", "=b.png"]):
        made[name] = np.random.default_rng(seed).integers(0, 40, (60, 90, 3), np.uint8)
        made[name][10:30, 40:60, 0] += 200
        cv2.imwrite(folder / name, made[name][..., ::-1])
    return folder, made


def test_proposals_are_written_best_first_in_row_groups(images, tmp_path, monkeypatch):
    folder, made = images
    monkeypatch.setattr("boxless.inference.proposals.GROUP_ROWS", 2)
    boxless("proposals", folder, "--out", out := tmp_path / "found.parquet", "--set", "proposals.min_side=8")
    found = proposals_by_image(read_table(out, PROPOSALS))
    expected = {
        name: selective_search(pixels, ProposalParams(min_side=8)).tolist() for name, pixels in made.items()
    }
    assert {name: boxes.tolist() for name, boxes in found.items()} == expected
    assert pq.read_metadata(out).num_row_groups == 2


def test_a_proposals_csv_is_safe_in_a_spreadsheet(images, tmp_path):
    boxless(
        "proposals", images[0] / "=b.png", "--out", tmp_path / "found.csv", "--set", "proposals.max_count=1"
    )
    assert pyarrow.csv.read_csv(tmp_path / "found.csv").to_pylist() == [
        {"image": "'=b.png", "x1": 0, "y1": 0, "x2": 90, "y2": 60}
    ]


def test_16_bit_grey_images_are_stretched(images, tmp_path):
    cv2.imwrite(tmp_path / "deep.png", images[1]["a.png"][..., 0].astype(np.uint16) * 4 + 3000)
    cv2.imwrite(tmp_path / "another_type.tif", np.zeros((20, 20), np.float32))
    inputs = tmp_path / "another_type.tif", tmp_path / "deep.png"
    assert "model" not in boxless("proposals", *inputs, "--out", tmp_path / "found.parquet").stderr
    boxes = proposals_by_image(read_table(tmp_path / "found.parquet", PROPOSALS))["deep.png"]
    assert np.abs(boxes - (40, 10, 60, 30)).max(axis=1).min() <= 2


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("found.txt", [], "ends in"), ("found.csv", ["--set", "seed=1"], "reads only")],
)
def test_proposals_refuses_before_any_work(images, tmp_path, name, options, message):
    with pytest.raises(BoxlessError, match=message):
        boxless("proposals", images[0], "--out", tmp_path / name, *options)
    assert not (tmp_path / name).exists()
