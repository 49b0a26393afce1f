"""The detector's last step: metrics.json and report.html."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from boxless.core.files import write_json
from boxless.core.params import DetectParams
from boxless.core.records import Detections, Pixels
from boxless.data.demo import is_demo
from boxless.data.model_folder import CARD
from boxless.data.rasters import open_raster
from boxless.data.spreadsheet import unescape_text
from boxless.data.tables import DETECTIONS, TRUTH, detections_by_image, read_table
from boxless.reports import charts, summary
from boxless.reports.cases import ROWS, Case, choose_cases, tag_checks
from boxless.reports.gallery import case_picture
from boxless.reports.page import write_page
from boxless.tasks.predict import class_heatmaps
from boxless.tasks.project import Project


def run(project: Project[DetectParams]) -> None:
    stages = {
        stage: json.loads(project.artifact(stage, "metrics.json").read_bytes())
        for stage in project.params.stages
    }
    metrics = stages[project.params.last_stage] | {
        "stages": {stage: summary.figures(each) for stage, each in stages.items()}
    }
    write_json(metrics, project.root / "metrics.json")

    threshold = json.loads((project.root / "model" / CARD).read_bytes())["map_threshold"]
    cases = _cases(project, metrics["split"], threshold)
    chosen = {name: choose_cases(each) for name, each in cases.items()}
    has_boxes = metrics.get("map_voc07") is not None
    write_page(
        "detection.html",
        project.root / "report.html",
        split=metrics["split"],
        counts=Counter(project.splits.values()),
        anchors=len(read_table(project.artifact("anchors.parquet"), TRUTH).drop_null()),
        synthetic=is_demo(project.images[0].path),
        threshold=threshold,
        has_boxes=has_boxes,
        figures=summary.figures(metrics),
        classes=_class_grid(project, metrics, cases),
        stages=summary.grid("Stage", stages),
        classes_by_stage=_stage_grid(project.classes, stages, "map_voc07" if has_boxes else "tag_map"),
        curves=charts.precision_recall(_tables(project, "curves.csv"), project.classes),
        losses=charts.loss_curves(_tables(project, "log.csv")),
        row_notes=ROWS,
        galleries=chosen,
        pictures=_pictures(project, chosen),
    )


def _cases(project: Project[DetectParams], split: str, threshold: float) -> dict[str, list[Case]]:
    """For each class, every image of the scored split."""
    table = read_table(project.artifact(project.params.last_stage, "detections.parquet"), DETECTIONS)
    found = detections_by_image(table, project.classes)
    table = read_table(project.artifact("truth.parquet"), TRUTH)
    table = table.filter(pc.invert(table["difficult"]))
    truth = detections_by_image(table.append_column("score", pa.repeat(1.0, len(table))), project.classes)

    cases: dict[str, list[Case]] = {name: [] for name in project.classes}
    nothing = Detections.empty()
    for image in project.split(split):
        ours, theirs = found.get(image.name, nothing), truth.get(image.name, nothing)
        for index, name in enumerate(project.classes):
            tagged = name in project.tag_names[image.name]
            annotated = theirs.boxes[theirs.labels == index]
            cases[name].append(Case(image.name, tagged, ours[ours.labels == index], annotated, threshold))
    return cases


def _pictures(
    project: Project[DetectParams], chosen: dict[str, dict[str, list[Case]]]
) -> dict[tuple[str, str], Pixels]:
    """By class and image. Each image is opened once, however many classes show it."""
    wanted = defaultdict(list)
    for index, rows in enumerate(chosen.values()):
        for case in (case for row in rows.values() for case in row):
            wanted[case.image].append((index, case))
    images = [image for image in project.images if image.name in wanted]
    pictures = {}
    for image, heatmaps in zip(images, class_heatmaps(project, images), strict=True):
        with open_raster(image.path, project.radiometry) as raster:
            for index, case in wanted[image.name]:
                pictures[project.classes[index], image.name] = case_picture(raster, case, heatmaps[index])
    return pictures


def _class_grid(
    project: Project[DetectParams], metrics: dict[str, Any], cases: dict[str, list[Case]]
) -> summary.Grid:
    scores = summary.grid("Class", {name: metrics["classes"].get(name, {}) for name in project.classes})
    trained = Counter(tag for image in project.split("train") for tag in project.tag_names[image.name])
    checks = [{"Training images": str(trained[name])} | tag_checks(cases[name]) for name in project.classes]
    rows = [[*row, *more.values()] for row, more in zip(scores.rows, checks, strict=True)]
    return summary.Grid([*scores.header, *checks[0]], rows)


def _stage_grid(classes: Sequence[str], stages: dict[str, Any], key: str) -> summary.Grid:
    rows = [
        [name, *(summary.show(each["classes"].get(name, {}).get(key)) for each in stages.values())]
        for name in classes
    ]
    return summary.Grid([summary.title(key), *(f"Stage {stage}" for stage in stages)], rows)


def _tables(project: Project[DetectParams], name: str) -> dict[str, pa.Table]:
    return {stage: _read_csv(project.artifact(stage, name)) for stage in project.params.stages}


def _read_csv(path: Path) -> pa.Table:
    options = pyarrow.csv.ConvertOptions(column_types={"label": pa.string()})
    return unescape_text(pyarrow.csv.read_csv(path, convert_options=options))
