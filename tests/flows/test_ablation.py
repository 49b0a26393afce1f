import json

import pytest

from boxless.core.errors import BoxlessError
from boxless.core.params import DetectParams
from boxless.core.params.load import apply_overrides
from boxless.flows.ablation import ablation_table, parse_switch, run_ablation, run_grid
from boxless.flows.create import init_project
from boxless.flows.variants import VARIANT
from tests.projects import TINY

PARAMS = DetectParams()


def grid(switches, seeds, run):
    return run_grid(PARAMS, [parse_switch(text, PARAMS) for text in switches], seeds, run)


def test_each_row_averages_its_own_seeds():
    def run(params):
        return {"map_voc07": 10.0 * params.ipr.enabled + len(params.stages) + 2 * params.seed, "corloc": None}

    assert ablation_table(grid(["ipr", "plms"], 3, run)).splitlines()[2:] == [
        "| off | off | 3.0 ± 2.0 |",
        "| off | on | 5.0 ± 2.0 |",
        "| on | off | 13.0 ± 2.0 |",
        "| on | on | 15.0 ± 2.0 |",
    ]


def test_any_parameter_is_a_switch_even_with_lists_as_values():
    seen = []
    grid(
        ["proposals.thresholds=[50,100],[200]"],
        1,
        lambda params: seen.append(params.proposals.thresholds) or {},
    )
    assert seen == [(50, 100), (200,)]


@pytest.mark.parametrize(
    ("switch", "message"), [("irp", "give ipr"), ("ipr.tau=0.5", "two or more"), ("ipr.tau=0.5,9", "ipr.tau")]
)
def test_a_bad_switch_is_refused_before_anything_runs(switch, message):
    with pytest.raises(BoxlessError, match=message):
        grid([switch], 1, lambda params: pytest.fail("it ran"))


def test_plms_is_no_switch_in_a_project_of_one_stage():
    with pytest.raises(BoxlessError, match="has one stage"):
        parse_switch("plms", apply_overrides(PARAMS, ["stages=1"]))


@pytest.mark.slow
def test_a_real_grid_trains_a_shared_stage_once(tiny_data, tmp_path, capfd):
    root = tmp_path / "project"
    init_project(tiny_data / "tags.csv", root, boxes=tiny_data / "boxes.csv", overrides=[*TINY, "stages=2"])
    before = (root / "params.yaml").read_text()
    assert len(run_ablation(root, ["plms"], 1).splitlines()) == 4
    output = "".join(capfd.readouterr())
    assert output.count("train@1: 30 steps") == output.count("train@2: 30 steps") == 1
    assert (root / "params.yaml").read_text() == before
    last = json.loads((root / VARIANT / "artifacts" / "2" / "metrics.json").read_text())
    assert json.loads((root / "ablation.json").read_text())[1]["runs"][0]["map_voc07"] == last["map_voc07"]
