"""The report and the export, on a project whose artifacts are written by hand."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
import yaml
from PIL import Image
from playwright.sync_api import sync_playwright
from pycocotools.coco import COCO

from boxless.core.errors import BoxlessError
from boxless.core.files import write_json, write_text
from boxless.core.params import DetectParams
from boxless.core.params.load import apply_overrides
from boxless.core.records import Radiometry
from boxless.data import tables
from boxless.data.truth import read_truth
from boxless.reports.summary import markdown_summary
from boxless.tasks import evaluate, report
from boxless.tasks.export import export_project
from boxless.tasks.project import Project

SCRIPT, FORMULA = "<script>document.title='run'</script>", "=1+1 $\\x$ 船"
BOX = (10, 20, 50, 40)
# name, split, tags, and the score of a box of the class SCRIPT
ROWS = [
    ("a/one.jpg", "train", [SCRIPT], 0.9),
    ("b/one.png", "train", [SCRIPT, FORMULA], 0.8),
    ("bare ground.jpg", "train", [], None),
    *[(f"{n}.jpg", "test", [SCRIPT], score) for n, score in enumerate((0.99, 0.98, 0.97, 0.51, 0.2))],
    ('"><img src=x>.jpg', "test", [FORMULA], 0.7),
]


def write_project(root, with_boxes):
    project = Project(root, apply_overrides(DetectParams(), ["stages=2"]))

    def write(schema, rows, *name):
        table = pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
        tables.write_table(table, project.artifact(*name))

    for name, *_ in ROWS:
        (root / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (100, 80), (40, 90, 60)).save(root / "data" / name)
    write(tables.IMAGES, [(name, f"data/{name}", "", 100, 80, None) for name, *_ in ROWS], "images.parquet")
    write(tables.TAGS, [row[:3] for row in ROWS], "tags.parquet")
    write(tables.PROPOSALS, [(name, *BOX) for name, *_ in ROWS], "proposals.parquet")
    truth = [(name, tag, *BOX, False) for name, _, tags, _ in ROWS for tag in tags]
    write(tables.TRUTH, truth if with_boxes else [], "truth.parquet")
    write(tables.TRUTH, truth[:2] if with_boxes else [], "anchors.parquet")
    write_text(Radiometry().model_dump_json(), project.artifact("radiometry.json"))
    found = [(name, SCRIPT, score, *BOX) for name, _, _, score in ROWS if score]
    for stage, rows in (("1", []), ("2", found)):
        write(tables.DETECTIONS, rows, stage, "detections.parquet")
        write(tables.DETECTIONS, rows[:2], stage, "labels.parquet")
        scores = [(name, tag, float(tag in tags)) for name, _, tags, _ in ROWS for tag in (SCRIPT, FORMULA)]
        write(tables.CLASS_SCORES, scores, stage, "tag_scores.parquet")
        write_text("step,refine\n1,0.9\n2,0.5\n", project.artifact(stage, "log.csv"))
        evaluate.run(project, stage)
    write_json({"map_threshold": 0.5}, root / "model" / "model.json")
    write_text(project.params.model_dump_json(), root / "params.yaml")
    return project


def write_report(root, with_boxes, monkeypatch):
    monkeypatch.setattr(
        report, "class_heatmaps", lambda _, images: (np.ones((2, 4, 5), "f4") for _ in images)
    )
    report.run(write_project(root, with_boxes))
    return json.loads((root / "metrics.json").read_text("utf-8"))


def test_metrics_are_the_last_stages_with_every_stages_means(tmp_path, monkeypatch):
    metrics = write_report(tmp_path, True, monkeypatch)
    # One class is never found. The other has precision 1 up to recall 3/5, and then 5/6.
    assert metrics["map_voc07"] == pytest.approx(100 * (7 + 4 * 5 / 6) / 11 / 2, abs=1e-3)
    assert [each["map_voc07"] for each in metrics["stages"].values()] == [0, metrics["map_voc07"]]
    summary = markdown_summary(metrics)
    assert f"| test | {metrics['map_voc07']:.1f} |" in summary
    assert "| \\<script\\>document.title" in summary


@pytest.mark.parametrize("with_boxes", [True, False])
def test_the_report_in_a_browser(tmp_path, monkeypatch, with_boxes):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("needs Chromium on the PATH")
    write_report(tmp_path / "project", with_boxes, monkeypatch)
    alone = shutil.copy(tmp_path / "project" / "report.html", tmp_path / "alone.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(alone.as_uri())
        assert [event for event in events if not event.startswith("data:")] == [alone.as_uri()]
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * (2 + 7)
        assert page.locator("h3").all_inner_texts() == [SCRIPT, FORMULA]
        rows = [row.locator("b").all_inner_texts() for row in page.locator("#class-1 .gallery").all()]
        assert rows == [["0.jpg", "1.jpg", "2.jpg"], ["3.jpg"], ["4.jpg"], ['"><img src=x>.jpg']]
        first_class = page.locator("tbody tr").first.locator("td").all_inner_texts()
        assert first_class[-5:] == ["100.0", "2", "4 of 5", "1 of 1", "40 px"]
        text = page.inner_text("body")
        assert ("AP (VOC07)" in text, "No annotated boxes" in text) == (with_boxes, not with_boxes)
        assert ("3 images, and on 2 given boxes" in text, "synthetic" in text) == (with_boxes, False)


def test_the_demos_report_says_that_it_is_synthetic(tiny_project):
    assert "synthetic demo" in (tiny_project / "report.html").read_text("utf-8")


@pytest.fixture
def project(tmp_path):
    return write_project(tmp_path / "project", with_boxes=False).root


def test_the_coco_export_loads_in_pycocotools(project, tmp_path):
    export_project(project, "coco", tmp_path / "out")
    coco = COCO(tmp_path / "out" / "annotations" / "instances_train.json")
    names = [image["file_name"] for image in coco.imgs.values()]
    assert names == ["a__one.jpg", "b__one.png", "bare_ground.jpg"]
    assert [Image.open(tmp_path / "out/images/train" / name).size for name in names] == [(100, 80)] * 3
    boxes = [
        (box["image_id"], coco.cats[box["category_id"]]["name"], box["bbox"]) for box in coco.anns.values()
    ]
    assert boxes == [(1, SCRIPT, [10, 20, 40, 20]), (2, SCRIPT, [10, 20, 40, 20])]


def test_the_yolo_export_can_leave_out_images_with_an_unboxed_tag(project, tmp_path):
    export_project(project, "yolo", tmp_path / "out", complete_only=True)
    labels = {path.stem: path.read_text().split() for path in (tmp_path / "out/labels/train").iterdir()}
    assert {name: list(map(float, row)) for name, row in labels.items()} == {
        "a__one": [0, 0.3, 0.375, 0.4, 0.25],
        "bare_ground": [],
    }
    assert yaml.safe_load((tmp_path / "out/data.yaml").read_bytes())["names"] == {0: SCRIPT, 1: FORMULA}


def test_the_voc_export_counts_from_one_and_drops_exif_rotation(project, tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (100, 80)).save(project / "data/a/one.jpg", exif=turned)
    export_project(project, "voc", tmp_path / "out")
    annotation = ElementTree.parse(tmp_path / "out/Annotations/a__one.xml")
    assert annotation.findtext("object/name") == SCRIPT
    assert [edge.text for edge in annotation.find("object/bndbox")] == ["11", "21", "50", "40"]
    for stem in (tmp_path / "out/ImageSets/Main/train.txt").read_text().split():
        with Image.open(tmp_path / "out/JPEGImages" / f"{stem}.jpg") as picture:
            assert (picture.size, dict(picture.getexif())) == ((100, 80), {})


@pytest.mark.parametrize("layout", ["coco", "yolo", "voc"])
def test_an_export_reads_back_as_boxes_of_the_same_images(project, tmp_path, layout):
    export_project(project, layout, tmp_path / "out")
    table = read_truth(tmp_path / "out", {name: (100, 80) for name, *_ in ROWS}).table.drop_null()
    assert table["image"].to_pylist() == ["a/one.jpg", "b/one.png"]
    assert table["label"].to_pylist() == [SCRIPT] * 2
    np.testing.assert_allclose(tables.boxes_of(table), [BOX] * 2, atol=1e-3)


def test_an_export_replaces_nothing_and_needs_a_finished_project(project, tmp_path):
    with pytest.raises(BoxlessError, match="new or empty folder"):
        export_project(project, "coco", project / "data")
    with pytest.raises(BoxlessError, match="not a project"):
        export_project(project / "model", "coco", tmp_path / "out")
    shutil.rmtree(project / "artifacts" / "2")
    with pytest.raises(BoxlessError, match="no pseudo-labels yet"):
        export_project(project, "coco", tmp_path / "out")
