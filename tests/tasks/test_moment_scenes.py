import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import boxless
from boxless.core.errors import BoxlessError
from boxless.core.params.load import apply_overrides
from boxless.data.tables import CLASS_SCORES, read_table
from boxless.flows.create import init_project
from boxless.flows.presets import load_preset
from boxless.models.moments import MomentNet
from boxless.tasks.in_process import run_in_process
from boxless.tasks.project import Project
from boxless.training import moments
from tests.flows.support import finished
from tests.scene_data import COLOURS, TINY_MOMENTS, planted, tiny_params, write_classes


def moment_params(*overrides):
    return apply_overrides(load_preset("scenes"), [*TINY_MOMENTS, *overrides])


def test_the_default_learns_held_out_images_only_after_scoring_them(tmp_path, monkeypatch):
    write_classes(tmp_path / "data")
    counts, fit = {}, moments.fit

    def counting(*arguments, **options):
        counts[options["name"]] = options["count"]
        return fit(*arguments, **options)

    monkeypatch.setattr(moments, "fit", counting)
    params = moment_params("data.val_share=0.25")
    run_in_process(tmp_path, params)
    assert counts == {"train": len(Project(tmp_path, params).split("train")), "finish": 36}
    assert counts["train"] < 36
    assert json.loads((tmp_path / "metrics.json").read_text())["accuracy"] == 100


def test_the_saved_model_gives_the_pipelines_scores_with_views_and_a_bank(tmp_path):
    write_classes(tmp_path / "data")
    run_in_process(tmp_path, moment_params("finish.share=0", "predict.views=2", "bank.sizes=[64]"))
    rows = read_table(tmp_path / "artifacts/scores.parquet", CLASS_SCORES).to_pylist()[:3]
    best = max(rows, key=lambda row: row["score"])
    found = boxless.load(tmp_path).classify(tmp_path / "data" / best["image"]).to_pylist()[0]
    assert found["label"] == best["label"]
    np.testing.assert_allclose(found["score"], best["score"], atol=5e-3)


def test_the_top_region_lies_on_a_planted_object(tmp_path):
    write_classes(tmp_path / "data")
    run_in_process(tmp_path, moment_params("model={size: 160, k: 1}"), "model")
    classifier, rng = boxless.load(tmp_path).classifier, np.random.default_rng(5)
    for label, colour in [*enumerate(COLOURS.values())] * 3:
        pixels, box = planted(colour, rng, width=120, height=80)
        evidence = classifier.explain(pixels)
        assert evidence.label == label
        assert (np.minimum(box[2:], evidence.top[0, 2:]) > np.maximum(box[:2], evidence.top[0, :2])).all()


def test_another_split_and_seed_run_the_backbone_on_no_image(tmp_path, monkeypatch):
    write_classes(tmp_path / "data")
    run_in_process(tmp_path, moment_params(), "evaluate")
    sides, describe = [], MomentNet.describe
    monkeypatch.setattr(MomentNet, "describe", lambda net, x: sides.append(x.shape[-1]) or describe(net, x))
    run_in_process(tmp_path, moment_params("seed=1", "data.split_seed=1"), "evaluate")
    assert 96 not in sides
    assert json.loads((tmp_path / "metrics.json").read_text())["accuracy"] == 100


def test_a_fine_tuning_setting_is_refused_not_ignored():
    with pytest.raises(BoxlessError, match="dwsl-dinov2"):
        moment_params("schedule.epochs=30")


def test_a_model_saved_before_the_moments_section_opens_unchanged(tmp_path):
    image = write_classes(tmp_path / "data", (2, 2, 2)) / "red" / "0.png"
    run_in_process(tmp_path, tiny_params("schedule.steps=2"), "model")
    expected, path = boxless.load(tmp_path).classify(image), tmp_path / "model" / "model.json"
    card = json.loads(path.read_text())
    del card["params"]["moments"]
    path.write_text(json.dumps(card))
    assert boxless.load(tmp_path).classify(image) == expected


@pytest.mark.slow
def test_two_ranks_share_the_images_and_learn_what_one_does(tmp_path):
    data, settings = write_classes(tmp_path / "data"), ["runtime.device=cpu"]
    init_project(data, tmp_path / "two", overrides=[*TINY_MOMENTS, *settings, "runtime.ranks=2"])
    output = finished("dvc", "repro", "train", cwd=tmp_path / "two")
    count = len(Project(tmp_path / "two", moment_params()).split("train"))
    assert f"descriptions: computing {count // 2} of {count // 2} images" in output
    assert f"computing {count} of" not in output
    run_in_process(tmp_path, moment_params(*settings), "train")
    one, two = (
        load_file(root / "artifacts/train/weights.safetensors") for root in (tmp_path, tmp_path / "two")
    )
    torch.testing.assert_close(two["head.centre"], one["head.centre"])
    # Adam magnifies the rounding of a gradient near zero, so single weights may differ.
    assert (two["head.weight"] - one["head.weight"]).abs().mean() < 0.05 * one["head.weight"].abs().mean()
