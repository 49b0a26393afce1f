import boxless
from boxless.core.params.load import parse_yaml, read_params
from boxless.flows import run
from boxless.tasks.in_process import run_in_process
from tests.projects import TINY


def test_train_takes_python_values_and_returns_the_model(tiny_data, tmp_path, monkeypatch):
    """The steps run in this process; the tutorial's test runs them under Prefect."""
    monkeypatch.setattr(run, "run_project", run_in_process)
    settings = {key: parse_yaml(text, key) for key, _, text in (each.partition("=") for each in TINY)}
    settings |= {"stages": 1, "predict.least_score": 1e-05, "data.boxes": tiny_data / "boxes.csv"}
    model = boxless.train(str(tiny_data / "tags.csv"), tmp_path / "out", params=settings)
    assert isinstance(model, boxless.Model)
    assert model.classes == ("plane", "ship", "tank")
    params = read_params(tmp_path / "out" / "params.yaml")
    assert (list(params.stages), params.predict.least_score, params.seeds.segmenter) == (["1"], 1e-5, None)
    assert "map_voc07" in (tmp_path / "out" / "metrics.json").read_text()
