import csv
import json
import subprocess
import sys

import pytest

CLASSES = {"airplane", "baseball_diamond", "ship"}
FLOOR = 75


def boxless(*arguments):
    command = [sys.executable, "-m", "boxless", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.real
def test_the_default_detector_learns_from_a_few_real_tiles(real_data, tmp_path):
    source, data, project = real_data / "nwpu400", tmp_path / "data", tmp_path / "project"
    with (source / "tags.csv").open() as file:
        rows = [row for row in csv.reader(file) if row[1] in CLASSES][::6]
    (data / "JPEGImages").mkdir(parents=True)
    for image, _, _ in rows:
        (data / image).write_bytes((source / image).read_bytes())
    with (data / "tags.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "tags", "split"), *rows])

    boxless("train", data / "tags.csv", "--boxes", source, "--out", project, "--set", "stages=2")
    score = json.loads((project / "metrics.json").read_text())["map_voc07"]
    assert score >= FLOOR

    found = tmp_path / "found.parquet"
    boxless("detect", project / "model", *(data / row[0] for row in rows if row[2] == "test"), "--out", found)
    scored = json.loads(boxless("evaluate", found, "--truth", project, "--split", "test", "--json"))
    assert scored["map_voc07"] == pytest.approx(score, abs=0.01)
