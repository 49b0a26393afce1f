import json

import cv2
import numpy as np
import pyarrow.csv
import pytest

from boxless.core.params import DetectParams
from boxless.core.records import Detections
from boxless.data.tables import (
    PROPOSALS,
    class_scores_table,
    detections_table,
    proposals_by_image,
    proposals_table,
    read_table,
    write_table,
)
from boxless.kernels.boxes import iou
from boxless.tasks import evaluate, prepare, proposals, truth
from boxless.tasks.project import Project
from boxless.tasks.scoring import score_detections

SHIP = np.float32([[20, 10, 30, 20]])  # smaller than `min_side` until the image is enlarged
TAGS = {
    "a.png": "ship,train",
    "b.png": "ship,train",
    "c.png": "ship,val",
    "d.png": ",val",
    "e.png": "ship,val",
}


def prepared(root, data=None, **params):
    for seed, (name, row) in enumerate(TAGS.items()):
        pixels = np.random.default_rng(seed).integers(0, 20, (40, 50, 3), np.uint8)
        pixels[10:20, 20:30] += 200 * row.startswith("ship")
        cv2.imwrite(root / name, pixels)
    (root / "tags.csv").write_text(
        "image,tags,split\n" + "".join(f"{name},{row}\n" for name, row in TAGS.items())
    )
    (root / "boxes.csv").write_text(
        "image,label,x1,y1,x2,y2\n" + "".join(f"{name}.png,ship,20,10,30,20\n" for name in "abc")
    )
    project = Project(root, DetectParams(data={"source": "tags.csv", **(data or {})}, **params))
    for step in (prepare, truth, proposals):
        step.run(project)
    return project


def stored_proposals(project):
    return proposals_by_image(read_table(project.artifact("proposals.parquet"), PROPOSALS))


def evaluated(project):
    """Hits in a and c, a miss in b, and better-scored boxes in the empty d and the unannotated e."""
    scores = dict(zip(TAGS, np.float32([[1], [1], [0.5], [0.7], [0.9]]), strict=True))
    found = {
        name: Detections(SHIP + 9 * (name == "b.png"), score, np.int64([0])) for name, score in scores.items()
    }
    write_table(detections_table(found, ["ship"]), project.artifact("1", "detections.parquet"))
    write_table(class_scores_table(scores, ["ship"]), project.artifact("1", "tag_scores.parquet"))
    evaluate.run(project, "1")
    curves = pyarrow.csv.read_csv(project.artifact("1", "curves.csv"))
    return json.loads(project.artifact("1", "metrics.json").read_text()), curves["precision"].to_pylist()


def test_scale_finds_small_objects_and_boxes_stay_in_source_pixels(tmp_path):
    plain, enlarged = (stored_proposals(prepared(tmp_path, scale=scale))["a.png"] for scale in (1, 2.5))
    assert iou(SHIP, plain).max() < 0.5 and iou(SHIP, enlarged).max() > 0.7
    assert enlarged[0].tolist() == [0, 0, 50, 40]


def test_given_proposals_replace_the_search(tmp_path):
    given = {name.removesuffix(".png"): np.vstack([SHIP, SHIP + 1]) for name in TAGS}
    write_table(proposals_table(given), tmp_path / "mine.parquet")
    found = stored_proposals(prepared(tmp_path, {"proposals": "mine.parquet"}, proposals={"max_count": 1}))
    assert {name: boxes.tolist() for name, boxes in found.items()} == dict.fromkeys(TAGS, SHIP.tolist())


def test_without_boxes_tag_ap_is_scored_on_the_held_out_images(tmp_path):
    metrics, precision = evaluated(prepared(tmp_path))
    figures = {"tag_map": pytest.approx(100 * (1 + 2 / 3) / 2, abs=1e-3)}
    assert metrics == {"split": "val", **figures, "classes": {"ship": figures}}
    assert precision == [1] * 51 + [0.6667] * 50


def test_with_boxes_only_annotated_images_are_scored_and_the_command_agrees(tmp_path):
    project = prepared(tmp_path, {"boxes": "boxes.csv"}, scale=2.5)
    metrics, precision = evaluated(project)
    expected = {"map_voc07": 50, "map_all_points": 50, "map_coco": 50, "corloc": 50, "proposal_recall": 100}
    assert {key: metrics[key] for key in expected} == expected
    assert precision == [0.5] * 101
    assert score_detections(project.artifact("1", "detections.parquet"), tmp_path, "val")["map_voc07"] == 50
