"""What reruns after each kind of change. Each test edits its own copy of one finished project."""

import csv
import json
import re
import shutil
import sqlite3
from pathlib import Path

import cv2
import pytest

import boxless
from boxless.core.errors import BoxlessError
from boxless.core.params.load import apply_overrides, read_params
from boxless.flows.dvc import Dvc
from boxless.flows.folder import refresh
from boxless.flows.variants import run_variant
from boxless.tasks.graph import PACKAGE_LINK
from boxless.tasks.nodes import nodes
from tests.flows.support import TINY_DETECTOR, as_options, finished, is_clean, repro, weights

pytestmark = pytest.mark.slow


def query(root, sql):
    with sqlite3.connect(root / ".boxless" / "prefect" / "prefect.db") as database:
        return database.execute(sql).fetchall()


def test_train_leaves_a_model_a_summary_and_a_task_per_step(trained):
    root, output = trained / "project", (trained / "output.txt").read_text()
    score = json.loads((root / "metrics.json").read_text())["map_voc07"]
    assert re.search(rf"AP \(VOC07\) +{score:.1f}\n", output)
    assert "Report:  project/report.html" in output
    steps = {node.name: "Completed" for node in nodes(read_params(root / "params.yaml"))}
    assert dict(query(root, "select name, state_name from task_run")) == steps
    [(summary,)] = query(root, "select data from artifact where key = 'summary'")
    assert f"{score:.1f}" in summary
    # A second name for DVC's cached copy would be read-only, and a copy of the features would be waste.
    assert (root / "model" / "model.json").stat().st_nlink == 1
    assert next((root / "artifacts" / "features").glob("*.npy")).stat().st_nlink == 3


def test_a_second_run_reruns_no_step_even_in_another_folder(copied, trained):
    assert repro(copied) == set()
    assert "every step is cached" in finished("boxless", "run", copied)
    arguments = ["tiles/tags.csv", "--boxes", "tiles/boxes.csv", "--out", "project"]
    assert "every step is cached" in finished(
        "boxless", "train", *arguments, *as_options(TINY_DETECTOR), cwd=trained
    )


def test_gamma_reruns_pseudo_1_onward_and_changing_it_back_restores(copied):
    before, gamma = weights(copied), read_params(copied / "params.yaml").pseudo.gamma
    refresh(copied, ["pseudo.gamma=0.999"])
    ran = set(re.findall(r"(\S+): done in", finished("boxless", "run", copied)))
    assert ran == {"pseudo@1", "train@2", "predict@2", "pseudo@2", "evaluate@2", "model", "report"}
    cached = {name for (name,) in query(copied, "select name from task_run where state_name = 'Cached'")}
    assert cached == {node.name for node in nodes(read_params(copied / "params.yaml"))} - ran
    assert weights(copied) != before
    refresh(copied, [f"pseudo.gamma={gamma}"])
    assert repro(copied) == set()
    assert weights(copied) == before


def test_a_corrected_tag_recomputes_no_features_or_proposals_and_undoing_it_restores(copied, tiles):
    original, before = (tiles / "tags.csv").read_bytes(), weights(copied)
    header, *rows = csv.reader(original.decode().splitlines())
    next(row for row in rows if not row[1])[1] = "ship"
    with (tiles / "tags.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    assert repro(copied, "proposals", "features", "heatmap") == {"prepare", "heatmap"}
    (tiles / "tags.csv").write_bytes(original)
    assert repro(copied) == set()
    assert weights(copied) == before


def test_an_image_replaced_under_its_name_is_the_only_one_recomputed(copied, tiles):
    path = min((tiles / "images").iterdir())
    cv2.imwrite(str(path), cv2.imread(str(path))[::-1])
    output = finished("dvc", "repro", "proposals", "features", cwd=copied)
    assert "proposals: computing 1 of 24 images" in output
    assert "features: computing 1 of 24 images" in output


def test_an_upgrade_reruns_the_steps_whose_code_changed(copied, tmp_path):
    package = shutil.copytree(Path(boxless.__file__).parent, tmp_path / "upgrade" / "boxless")
    with (package / "tasks" / "truth.py").open("a") as file:
        file.write("# a new release\n")
    (copied / PACKAGE_LINK).unlink()
    (copied / PACKAGE_LINK).symlink_to(package)
    assert repro(copied, "evaluate@2", PYTHONPATH=str(package.parent)) == {"code", "truth"}


def test_a_variant_runs_through_the_cache_and_leaves_the_project_alone(copied, capsys):
    text, params = (copied / "params.yaml").read_text(), read_params(copied / "params.yaml")
    metrics = run_variant(copied, apply_overrides(params, ["predict.nms=0.9"]), until="evaluate@1")
    assert metrics != json.loads((copied / "artifacts" / "1" / "metrics.json").read_text())
    assert re.findall(r"(\w+): (?:computing|\d+ steps)", capsys.readouterr().err) == ["predict"]
    assert (copied / "params.yaml").read_text() == text
    assert is_clean(copied)


def test_a_mistake_that_only_a_step_can_find_is_a_users_error(fresh, tiles):
    min((tiles / "images").iterdir()).write_text("no picture")
    with pytest.raises(BoxlessError, match="cannot be read as an image") as raised:
        Dvc(fresh).reproduce("prepare")
    assert raised.value.exit_code == 2
