"""The paper's switches through the real steps, on tiny random networks."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from boxless.core.errors import BoxlessError
from boxless.core.params.load import apply_overrides, value_at
from boxless.data.demo import write_demo
from boxless.data.model_folder import load_model
from boxless.data.rasters import read_image
from boxless.flows.presets import load_preset
from boxless.inference.detector import ImageDetector
from boxless.models.device import Compute
from boxless.tasks import predict
from boxless.tasks.boxes import read_boxes
from boxless.tasks.in_process import run_in_process
from boxless.tasks.project import Project

SMALL = [
    "backbone.weights=random",
    "proposals.thresholds=[200]",
    "proposals.max_count=60",
    "stages.*.schedule.steps=4",
    "pseudo.gamma=0.002",
    "pbcl.delta=0.9",
    "runtime.device=cpu",
    "runtime.precision=float32",
]
TUNED = ["backbone.name=test_vgg", "model.sizes=[64, 96]", "predict.sizes=[64, 80]", "ipr.tau=0.95"]
CACHED = ["backbone.name=test_vit", "model.hidden=16", "features.components=8", "seeds.segmenter=null"]
PRESETS = {
    "paper-nwpu": TUNED,
    "paper-hrsc": TUNED,
    "paper-lite": CACHED,
    "fast": [*CACHED, "heatmap.schedule.steps=20"],
}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo(folder, count=16, size=160)
    return folder


def run(root, tags, preset, *overrides, until="model"):
    params = apply_overrides(
        load_preset(preset), [f"data.source={tags}", *SMALL, *PRESETS[preset], *overrides]
    )
    run_in_process(root, params, until)
    return Project(root, params)


def column(project, stage, name, file="log.csv"):
    with project.artifact(stage, file).open() as rows:
        return [float(row[name]) for row in csv.DictReader(rows) if row.get(name)]


@pytest.mark.parametrize("preset", ["paper-nwpu", "paper-lite"])
def test_every_term_is_live_in_three_stages_and_the_model_repeats_the_pipeline(demo, tmp_path, preset):
    project = run(tmp_path, demo / "tags.csv", preset)
    for stage in "123":
        for name in (
            "mil",
            "refine",
            "mil_rebuilt",
            "refine_rebuilt",
            "contrast",
            "clusters",
            "rebuilt",
            "pairs",
        ):
            assert sum(column(project, stage, name)) > 0, (stage, name)
        assert (sum(column(project, stage, "pseudo")) > 0) == (stage != "1")
    assert sum(column(project, "3", "percent", "sizes.csv")) == pytest.approx(200, abs=0.1)

    image = project.images[0]
    detector = ImageDetector(*load_model(tmp_path), Compute.choose(project.params.runtime))
    found, expected = (
        detector(read_image(image.path, project.radiometry)),
        read_boxes(project, "3", "detections.parquet")[image.name],
    )
    assert len(found) > 0
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)
    (heat,) = predict.class_heatmaps(project, [image])
    assert len(heat) == len(project.classes)
    assert 0 <= heat.min() < heat.max() <= 1


@pytest.mark.parametrize(
    ("preset", "overrides", "present", "absent"),
    [
        (
            "paper-nwpu",
            ["model.refinements=0", "ipr.enabled=false"],
            ["pseudo", "contrast"],
            ["refine", "rebuilt"],
        ),
        ("paper-nwpu", ["model.miner=pcl", "pbcl.enabled=false"], ["pseudo", "refine_rebuilt"], ["contrast"]),
        ("paper-nwpu", ["backbone.name=test_resnet", "model.trunk=mlp", "model.bins=2"], ["refine"], []),
        ("fast", ["ipr.enabled=true", "pbcl.enabled=true"], ["regress_rebuilt", "contrast"], ["mil"]),
        ("fast", ["model.miner=oicr", "predict.proposals=rebuilt"], ["refine", "pseudo"], ["regress"]),
    ],
)
def test_switches_add_and_drop_their_terms(demo, tmp_path, preset, overrides, present, absent):
    project = run(tmp_path, demo / "tags.csv", preset, *overrides, "stages=2", until="train@2")
    assert [name for name in present + absent if sum(column(project, "2", name)) > 0] == present


@pytest.mark.parametrize("preset", ["paper-hrsc", "paper-lite", "fast"])
@pytest.mark.parametrize("tags", [["ship"], ["ship", ""], ["ship", "ship;tank"]], ids=str)
def test_one_class_or_a_class_in_every_image_trains(demo, tmp_path, preset, tags):
    shutil.copytree(demo / "images", tmp_path / "data" / "images")
    names = sorted(path.name for path in (demo / "images").iterdir())
    rows = [f"images/{name},{tags[number % len(tags)]}\n" for number, name in enumerate(names)]
    (tmp_path / "data" / "tags.csv").write_text("image,tags\n" + "".join(rows))
    project = run(tmp_path / "out", tmp_path / "data" / "tags.csv", preset, until="predict@1")
    assert min(column(project, "1", "refine" if preset == "fast" else "mil")) > 1e-3
    assert any(map(len, read_boxes(project, "1", "detections.parquet").values()))


@pytest.mark.parametrize(
    ("name", "steps", "rate"),
    [
        ("paper-dior", (100_000, 30_000), 1e-3),
        ("paper-nwpu", (75_000, 20_000), 1e-3),
        ("paper-hrsc", (75_000, 20_000), 5e-4),
    ],
)
def test_presets_hold_the_published_schedules(name, steps, rate):
    stages = [
        (each.schedule.steps, each.schedule.lr, each.strong) for each in load_preset(name).stages.values()
    ]
    assert stages == [(steps[0], rate, False), (steps[1], rate / 2, True), (steps[1], rate / 2, True)]


@pytest.mark.parametrize("name", ["paper-dior", "paper-nwpu", "paper-hrsc"])
def test_presets_hold_the_other_values_of_section_four_b(name):
    """Some are the schema's defaults, which are tuned for `fast`."""
    params = load_preset(name)
    published = {
        "model": {"refinements": 3, "omega": 1, "sizes": [480, 576, 688, 864, 1200]},
        "ipr": {"enabled": True, "beta": 0.1, "tau": 0.9, "psi": 1e-5, "epsilon": 1},
        "pbcl": {"enabled": True, "delta": 0.3, "negatives": 10, "weight": 0.1},
        "pseudo": {"gamma": 0.7},
        "predict": {"nms": 0.3, "vote": 1, "tag_power": 0, "flip": True, "sizes": [576, 688, 864, 1200]},
        **{
            f"stages.{stage}.schedule": {
                "optimizer": "sgd",
                "batch": 1,
                "momentum": 0.9,
                "weight_decay": 5e-4,
            }
            for stage in "123"
        },
    }
    for section, values in published.items():
        assert {key: value_at(params, f"{section}.{key}") for key in values} == values


@pytest.mark.parametrize(
    "override",
    [
        "backbone.tuned_blocks=1",
        "model.mil=wsddn",
        "model.refinements=0",
        "model.trunk=vgg",
        "predict.sizes=[576]",
    ],
)
def test_parts_that_do_not_fit_are_refused(override):
    with pytest.raises(BoxlessError, match=override.split("=")[0]):
        apply_overrides(load_preset("fast"), [override])


@pytest.mark.real
@pytest.mark.slow
def test_paper_nwpu_with_its_real_weights_and_thresholds_is_live_on_real_tiles(real_data, tmp_path):
    with (real_data / "nwpu400" / "tags.csv").open() as file:
        rows = list(csv.DictReader(file))
    lines = ["image,tags,split"]
    for tag in ("airplane", "ship"):
        for row, split in zip(
            [row for row in rows if row["tags"] == tag][::9], ("train", "train", "test"), strict=False
        ):
            lines.append(
                f"{Path(shutil.copy(real_data / 'nwpu400' / row['image'], tmp_path)).name},{tag},{split}"
            )
    (tmp_path / "tags.csv").write_text("\n".join(lines))
    cut = ["stages.*.schedule.steps=2", "model.sizes=[256]", "predict.sizes=[256]", "predict.flip=false"]
    # After two steps no score can reach the published gamma.
    cut += ["proposals.max_count=200", "pseudo.gamma=0.05", f"data.source={tmp_path / 'tags.csv'}"]
    project = Project(tmp_path / "out", apply_overrides(load_preset("paper-nwpu"), cut))
    run_in_process(project.root, project.params, "train@3")
    for stage in "123":
        assert all(sum(column(project, stage, name)) > 0 for name in ("clusters", "rebuilt", "pairs"))
    assert sum(column(project, "3", "pseudo")) > 0
