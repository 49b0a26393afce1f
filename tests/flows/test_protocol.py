import json
import subprocess
import sys

import pytest

from boxless.core.errors import BoxlessError
from boxless.flows import protocol
from boxless.flows.protocol import compare, run_protocol
from boxless.metrics.accuracy import over_splits
from boxless.reports.protocol import protocol_markdown
from boxless.tasks.in_process import run_in_process
from boxless.tasks.project import Project
from tests.scene_data import TINY, tiny_params, write_classes


def test_every_network_meets_the_same_splits_with_and_without_the_bank(tmp_path):
    write_classes(tmp_path / "data", (4, 4, 4))
    runs = []

    def run(params):
        run_in_process(tmp_path, params, until="evaluate")
        metrics = json.loads((tmp_path / "metrics.json").read_text())
        runs.append((params.model.head, params.model.m, Project(tmp_path, params).splits, metrics))
        return metrics

    results = compare(
        tiny_params("schedule.steps=2", "model={k: 3, m: 3}", "data.val_share=0.5"), run, splits=2
    )
    heads, ms, splits, metrics = zip(*runs, strict=True)
    assert heads == ("baseline",) * 2 + ("dwsl",) * 4 and ms[2:] == (0, 0, 3, 3)
    assert splits == splits[:2] * 3 and splits[0] != splits[1]
    assert len(results) == 6
    assert results["DWSL, K = 3, M = 0"]["splits"] == [
        each["without_bank"]["accuracy"] for each in metrics[2:4]
    ]
    assert results["DWSL, K = 3, M = 0, with the bank"]["splits"] == [
        each["accuracy"] for each in metrics[2:4]
    ]


def test_the_tables_give_mean_and_sample_deviation():
    classes = {"sea": {"accuracy": 50}, "rare": {"accuracy": None}}
    runs = [
        {"accuracy": each, "classes": classes, "groups": {}, "confusion": [[1, 1], [0, 0]]}
        for each in (90, 92, 94)
    ]
    lines = protocol_markdown({"Baseline": over_splits(runs)}).splitlines()
    expected = ["| Baseline | 92.00 ± 2.00 | 90.00, 92.00, 94.00 |", "| rare | n/a |", "| 1 sea | 3 | 3 |"]
    assert set(expected) < set(lines)


@pytest.mark.parametrize(
    ("preset", "network", "split", "message"),
    [
        ("fast", "dwsl", "", "trains a detector"),
        ("scenes", "best", "", "choose from"),
        ("scenes", "dwsl", "test", "split of its own"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(tmp_path, preset, network, split, message):
    data = write_classes(tmp_path / "data", (1, 1, 1))
    (data / "tags.csv").write_text(f"image,tags,split\nred/0.png,red,{split}\nblue/0.png,blue,\n")
    with pytest.raises(BoxlessError, match=message):
        run_protocol(data, tmp_path / "out", preset, [], 3, [network], bank=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("networks", "settings", "expected"),
    [([], [], ("moments", 392, 12)), (["dwsl"], ["schedule.epochs=30"], ("dwsl", 224, 30))],
)
def test_without_a_preset_a_network_gets_its_own_recipe(tmp_path, monkeypatch, networks, settings, expected):
    runs = []

    def run(root, params, until):
        runs.append((params.model.head, params.model.size, params.schedule.epochs))
        return {"accuracy": 100, "classes": {"red": {"accuracy": 100}}, "groups": {}, "confusion": [[1]]}

    monkeypatch.setattr(protocol, "run_variant", run)
    data = write_classes(tmp_path / "data", (4, 4, 4))
    run_protocol(data, tmp_path / "out", None, settings, 2, networks, bank=False)
    assert runs == [expected] * 2


@pytest.mark.slow
def test_the_command(tmp_path):
    data, out = write_classes(tmp_path / "data"), tmp_path / "out"
    options = [
        "--preset=dwsl-dinov2",
        "--splits=2",
        "--network=dwsl",
        "--no-bank",
        *(f"--set={each}" for each in TINY),
    ]
    done = subprocess.run(
        [sys.executable, "-m", "boxless", "protocol", data, "--out", out, *options],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert (out / "protocol.md").read_text() in done.stdout
    (result,) = json.loads((out / "protocol.json").read_text()).values()
    assert sum(map(sum, result["confusion"])) == 36
    assert result["accuracy"] > 60  # chance is 33
