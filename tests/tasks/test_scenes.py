import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from boxless.core.errors import BoxlessError
from boxless.core.params.load import apply_overrides
from boxless.data.model_folder import load_model
from boxless.data.rasters import read_image
from boxless.data.tables import CLASS_SCORES, read_table
from boxless.flows.presets import load_preset
from boxless.inference.classifier import ImageClassifier
from boxless.models.device import Compute
from boxless.models.dwsl import SceneNet
from boxless.reports.evidence import GREEN, RED, draw_evidence
from boxless.tasks import scene_evaluate
from boxless.tasks import scenes as scene_steps
from boxless.tasks.in_process import run_in_process
from boxless.tasks.project import Project
from boxless.training import scenes
from tests.scene_data import COLOURS, planted, tiny_params, write_classes

BRIEF = "schedule.steps=2"


def classifier_of(root):
    card, weights = load_model(root)
    return ImageClassifier(card, weights, Compute.choose(card.params.runtime))


def metrics_of(root):
    return json.loads((root / "metrics.json").read_text())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    write_classes(root / "data")
    (root / "data" / "red").rename(root / "data" / "red<b>")
    run_in_process(root, tiny_params("groups={cold: [blue, green]}", "data.val_share=0.25"))
    return root


@pytest.fixture
def learnt(monkeypatch):
    """The names of the images in each phase's batches."""
    names, fit = {}, scenes.fit

    def watched(net, load, loss, **options):
        def noting(batch, progress):
            names.setdefault(options["name"], set()).update(batch.names)
            return loss(batch, progress)

        return fit(net, load, noting, **options)

    monkeypatch.setattr(scenes, "fit", watched)
    return names


def test_mixed_sizes_train_to_a_right_classifier_with_a_report(trained):
    metrics = metrics_of(trained)
    held_out = len(Project(trained, tiny_params()).split("val"))
    assert (metrics["split"], metrics["images"], metrics["accuracy"]) == ("val", held_out, 100)
    assert metrics["groups"]["cold"]["images"] == held_out - metrics["classes"]["red<b>"]["images"]
    page = (trained / "report.html").read_text()
    assert "red&lt;b&gt;" in page and "red<b>" not in page
    assert page.count("data:image/jpeg") == 3


def test_the_drawn_regions_cover_a_planted_object(trained):
    classifier, rng = classifier_of(trained), np.random.default_rng(5)
    for label, colour in [*enumerate(COLOURS.values())] * 4:
        pixels, box = planted(colour, rng, width=480, height=320)
        evidence = classifier.explain(pixels)
        assert evidence.label == label
        np.testing.assert_allclose(evidence.probabilities, classifier([pixels])[0], atol=1e-6)
        regions = draw_evidence(pixels, evidence, list(COLOURS))[:320, :480]
        for outline, on_object in ((GREEN, True), (RED, False)):
            rows, columns = np.nonzero((regions == outline).all(2))
            shared = np.minimum(box[2:], [columns.max(), rows.max()]) - np.maximum(
                box[:2], [columns.min(), rows.min()]
            )
            assert (shared.clip(0).prod() > 0) == on_object


def test_regions_of_a_map_that_the_context_convolution_shrank_lie_at_their_centres(trained):
    params = tiny_params("model={size: 160, context: 4, k: 1, m: 1}", "predict.views=1")
    card = load_model(trained)[0].model_copy(update={"params": params})
    classifier = ImageClassifier(card, SceneNet(params, 3).state_dict(), Compute.choose(params.runtime))
    heatmaps = torch.zeros(1, 3, 4, 4)  # the middle of 10 x 10 cells
    heatmaps[0, 1, 0, 2], heatmaps[0, 1, 3, 1] = 9, -1
    classifier.net.heatmaps = lambda pixels: heatmaps
    evidence = classifier.explain(np.zeros((100, 200, 3), np.uint8))
    assert (evidence.top.tolist(), evidence.bottom.tolist()) == ([[100, 30, 120, 40]], [[80, 60, 100, 70]])


def test_all_eight_views_make_the_verdict_independent_of_orientation(trained):
    card, weights = load_model(trained)
    card = card.model_copy(update={"params": apply_overrides(card.params, ["predict.views=8"])})
    classifier = ImageClassifier(card, weights, Compute.choose(card.params.runtime))
    pixels, _ = planted((200, 100, 0), np.random.default_rng(0))
    first, *others = classifier([pixels, np.rot90(pixels), pixels[::-1]])
    np.testing.assert_allclose(others, [first, first], atol=1e-6)


def test_the_score_is_from_before_and_the_model_from_after_learning_the_val_images(tmp_path, learnt):
    write_classes(tmp_path / "data")
    params = tiny_params("schedule.steps=5")
    run_in_process(tmp_path, params, until="model")
    splits = Project(tmp_path, params).splits
    assert learnt["train"] == {name for name, split in splits.items() if split == "train"} != set(splits)
    assert learnt["finish"] == set(splits)
    scored = load_file(tmp_path / "artifacts/train/weights.safetensors")
    assert not torch.equal(load_model(tmp_path)[1]["classes.weight"], scored["classes.weight"])


def write_table(root, split_of=lambda path: "", tags_of=lambda path: path.parent.name):
    paths = sorted(write_classes(root / "data", (4, 4, 4)).glob("*/*.png"))
    rows = [f"{path.parent.name}/{path.name},{tags_of(path)},{split_of(path)}" for path in paths]
    (root / "data/tags.csv").write_text("\n".join(["image,tags,split", *rows]))


def test_a_test_split_is_never_learnt_and_scores_the_saved_model_with_its_bank(tmp_path, learnt):
    write_table(tmp_path, lambda path: {"0": "test", "1": "val"}.get(path.stem, "train"))
    run_in_process(tmp_path, tiny_params(BRIEF, "bank.sizes=[48, 100]", "backbone.name=test_vit"))
    assert learnt == {"train": {f"{name}/{index}.png" for name in COLOURS for index in (2, 3)}}
    assert {"val_accuracy", "without_bank"} < set(metrics_of(tmp_path))
    card, weights = load_model(tmp_path)
    assert weights["bank.weight"].shape == (3, 9)
    rows = read_table(tmp_path / "artifacts/scores.parquet", CLASS_SCORES).to_pylist()[-3:]
    pixels = read_image(tmp_path / "data" / rows[0]["image"], card.radiometry)
    np.testing.assert_allclose(
        classifier_of(tmp_path)([pixels])[0], [row["score"] for row in rows], atol=1e-3
    )


def test_interrupted_scoring_resumes_but_never_with_another_networks_scores(trained, monkeypatch):
    project = Project(trained, tiny_params("bank.sizes=[48]"))
    classifier = scene_steps.make_classifier(project, scene_steps.trained_weights(project))
    images, read = project.images[:9], []
    expected = classifier.size_scores([read_image(image.path, project.radiometry) for image in images])

    def read_until_stopped(path, radiometry):
        read.append(path)
        if len(read) == 5:
            raise KeyboardInterrupt
        return read_image(path, radiometry)

    monkeypatch.setattr(scene_steps, "read_image", read_until_stopped)
    monkeypatch.setattr(scene_steps, "PIXELS_PER_READ", 2 * max(each.width * each.height for each in images))
    with pytest.raises(KeyboardInterrupt):
        scene_steps.size_scores(project, classifier, images, "bank")
    torch.testing.assert_close(scene_steps.size_scores(project, classifier, images, "bank"), expected)
    assert read[5:] == [image.path for image in images[4:]]

    classifier.net.classes.bias.data += 1
    torch.testing.assert_close(scene_steps.size_scores(project, classifier, images, "bank"), expected + 1)


def test_one_image_classes_stray_files_and_a_large_k_work(tmp_path):
    write_classes(tmp_path / "data", (6, 6, 1))
    (tmp_path / "data/empty").mkdir()
    for stray in ("blue/Thumbs.db", "blue/._0.png", "notes.txt"):
        (tmp_path / "data" / stray).write_text("not an image")
    run_in_process(tmp_path, tiny_params(BRIEF, "model={k: 999, m: 999}", "bank.sizes=[32]"))
    assert load_model(tmp_path)[0].classes == ("blue", "green", "red")
    assert metrics_of(tmp_path)["classes"]["red"] == {"accuracy": None, "images": 0}
    evidence = classifier_of(tmp_path).explain(np.zeros((1, 1, 3), np.uint8))
    assert evidence.top.shape == (16, 4)


@pytest.mark.parametrize(
    ("tags_of", "message"),
    [
        (lambda path: "a;b" if path.stem == "0" else "a", r"blue/0\.png: has 2 tags"),
        (lambda path: "a", "two classes or more"),
    ],
)
def test_labels_that_make_no_classifier_get_a_message(tmp_path, tags_of, message):
    write_table(tmp_path, tags_of=tags_of)
    with pytest.raises(BoxlessError, match=message):
        run_in_process(tmp_path, tiny_params(BRIEF))


def test_a_misspelt_class_in_a_group_gets_a_message(trained):
    with pytest.raises(BoxlessError, match=r"groups\.cold: no class is named 'bleu'"):
        scene_evaluate.run(Project(trained, tiny_params("groups={cold: [bleu]}")))


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "side"), [("paper-dwsl-resnet101", 7), ("paper-dwsl-vgg16", 8)])
def test_the_paper_presets_take_real_steps(tmp_path, preset, side):
    write_classes(tmp_path / "data", (2, 2, 2))
    params = apply_overrides(
        load_preset(preset), ["backbone.weights=random", "schedule={steps: 2, batch: 2}"]
    )
    run_in_process(tmp_path, params, until="train")
    torch.manual_seed(params.seed)
    start, after = SceneNet(params, 3), load_file(tmp_path / "artifacts/train/weights.safetensors")
    first_layer, *_, last_layer = (name for name, _ in start.named_parameters() if name.endswith("weight"))
    assert not torch.equal(start.get_parameter(last_layer), after[last_layer])
    assert not torch.equal(start.get_parameter(first_layer), after[first_layer])
    assert start.heatmaps(torch.zeros(1, 3, 224, 224)).shape == (1, 3, side, side)
