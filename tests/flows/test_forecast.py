import pytest

from boxless.core.params.load import apply_overrides
from boxless.flows import local
from boxless.flows.create import init_project
from boxless.flows.dvc import Dvc, Outcome
from boxless.flows.presets import load_preset
from boxless.tasks import forecast
from boxless.tasks.in_process import run_in_process
from boxless.tasks.nodes import nodes
from boxless.tasks.project import Project

SMALL = ["backbone.weights=random", "proposals.thresholds=[200]", "runtime.device=cpu"]
TUNED = ["backbone.name=test_vgg", "model.sizes=[64, 96]", "predict.sizes=[64, 80]"]


def prepared(root, data, preset, *overrides):
    params = apply_overrides(load_preset(preset), [f"data.source={data / 'tags.csv'}", *SMALL, *overrides])
    run_in_process(root, params, until="prepare")
    return Project(root, params)


def test_the_forecast_covers_every_stage_and_its_predictions(tiny_data, tmp_path):
    project = prepared(tmp_path, tiny_data, "paper-nwpu")
    costs = {"proposals": 0.5, "train": 10, "mosaic": 20, "predict": 80}
    assert forecast.planned_seconds(project, nodes(project.params), costs) == {
        "proposals": 24 * 0.5,
        "train": 75_000 * 10 + 2 * 20_000 * 15,
        "predict": 3 * 24 * 80,
    }


@pytest.mark.parametrize(
    ("preset", "overrides", "parts"),
    [
        ("paper-nwpu", TUNED, "proposals 24 s, train 10.0 min, predict 4.8 min"),
        (
            "paper-lite",
            ["backbone.name=test_vit"],
            "proposals 24 s, features 24 s, train 10.0 min, predict 2.4 min",
        ),
    ],
)
def test_real_work_is_timed_with_only_the_prepared_data(
    tiny_data, tmp_path, monkeypatch, capsys, preset, overrides, parts
):
    def one_second(work):
        work()
        return 1

    monkeypatch.setattr(forecast, "_seconds", one_second)
    monkeypatch.setattr(forecast, "CORES", 1)
    fixed = ["stages=3", "stages.*.schedule={steps: 100, batch: 2}", "predict.flip=true"]
    project = prepared(tmp_path, tiny_data, preset, *overrides, *fixed)
    forecast.forecast(project, nodes(project.params))
    assert f"({parts})" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("preset", "first_stale", "expected"),
    [
        ("paper-nwpu", "proposals", [("proposals", "train@2")]),
        ("paper-nwpu", "predict@1", [("predict@1", "train@2")]),
        ("paper-nwpu", None, []),
        ("fast", "proposals", []),
    ],
)
def test_it_comes_once_and_covers_only_what_has_to_run(tmp_path, monkeypatch, preset, first_stale, expected):
    params, forecasts = load_preset(preset), []
    steps = local.LocalSteps(tmp_path, params, "train@2", print)
    stale = steps.planned[steps.planned.index(first_stale) :] if first_stale else []

    def reproduce(_, step, *options, log, ask_only=False):
        return Outcome.RESTORED if step not in stale else Outcome.STALE if ask_only else Outcome.RAN

    monkeypatch.setattr(Dvc, "reproduce", reproduce)
    monkeypatch.setattr(local, "relay", lambda command, *_: forecasts.append((command[4], command[-1])))
    planned = [node for node in nodes(params) if node.name in steps.planned]
    assert [node.name for node in planned if steps.reproduce(node) is Outcome.RAN] == stale
    assert forecasts == expected


@pytest.mark.slow
def test_a_real_run_says_it_before_searching_for_proposals(tiny_data, tmp_path):
    params, lines = init_project(tiny_data / "tags.csv", tmp_path, "paper-nwpu", None, [*SMALL, *TUNED]), []
    steps = local.LocalSteps(tmp_path, params, None, lines.append)
    for node in nodes(params):
        if node.name in ("code", "prepare", "proposals"):
            assert steps.reproduce(node) is Outcome.RAN
    output = "\n".join(lines)
    assert output.index("this run will take about") < output.index("proposals: computing")
