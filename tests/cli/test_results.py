"""The commands on a model that was really trained, if briefly."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from pycocotools.coco import COCO
from typer.testing import CliRunner

import boxless
from boxless.cli import app
from boxless.core.params.load import read_params
from boxless.data.tables import DETECTIONS, boxes_of, read_table
from boxless.tasks.project import Project


@pytest.fixture
def project(tiny_project):
    return Project(tiny_project, read_params(tiny_project / "params.yaml"))


def run(*arguments):
    result = CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".json"])
def test_detect_then_evaluate_gives_the_figure_in_metrics_json(project, tmp_path, suffix):
    metrics, out = json.loads((project.root / "metrics.json").read_bytes()), tmp_path / f"out{suffix}"
    held_out = [image.path for image in project.split(metrics["split"])]
    run("detect", project.root / "model", *held_out, "--out", out, "--device", "cpu")
    scored = json.loads(run("evaluate", out, "--truth", project.root, "--json"))
    assert scored["map_voc07"] == metrics["map_voc07"] > 0


def test_a_moved_model_detects_offline_without_prefect_or_dvc(project, tmp_path):
    image = project.images[0]
    shutil.copytree(project.root / "model", tmp_path / "moved")
    program = (
        "import sys, boxless\n"
        "assert 'torch' not in sys.modules and 'numpy' not in sys.modules\n"
        "boxless.load('moved', 'cpu').detect(sys.argv[1], out='out.parquet')\n"
        "assert not {'prefect', 'dvc', 'rasterio'} & set(sys.modules)\n"
    )
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "no-cache")}
    subprocess.run([sys.executable, "-c", program, image.path], cwd=tmp_path, env=offline, check=True)
    stored = read_table(project.artifact(project.params.last_stage, "detections.parquet"), DETECTIONS)
    expected = boxes_of(stored)[stored["image"].to_numpy() == image.name]
    np.testing.assert_allclose(
        boxes_of(read_table(tmp_path / "out.parquet", DETECTIONS)), expected, atol=1e-3
    )


@pytest.mark.parametrize("size", [(1, 1), (3, 700), (90, 17)])
def test_any_shape_gives_boxes_inside_it(project, size):
    pixels = np.random.default_rng(0).integers(0, 255, (*size, 3), np.uint8)
    boxes = boxes_of(boxless.load(project.root).detect(pixels))
    assert (boxes >= 0).all()
    assert (boxes <= size[::-1] * 2).all()


def test_export_writes_the_last_pseudo_labels(project, tmp_path):
    run("export", project.root, "--format", "coco", "--out", tmp_path / "out")
    coco = COCO(tmp_path / "out" / "annotations" / "instances_train.json")
    labels = read_table(project.artifact(project.params.last_stage, "labels.parquet"), DETECTIONS)
    assert (len(coco.imgs), len(coco.anns)) == (len(project.split("train")), len(labels))
