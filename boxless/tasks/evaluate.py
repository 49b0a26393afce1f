"""Step `evaluate`: one stage's scores on the held-out images, and its precision-recall curves."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from boxless.core.files import write_json
from boxless.core.params import DetectParams
from boxless.core.progress import say
from boxless.data.spreadsheet import write_csv
from boxless.data.tables import CLASS_SCORES, DETECTIONS, TRUTH, read_table
from boxless.metrics.curves import Curve
from boxless.metrics.detection import (
    average_precisions,
    corloc,
    of_images,
    proposal_recall,
    summarise,
    tag_curves,
    voc_curves,
)
from boxless.tasks.project import Project

CURVE_STEPS = 100
CURVES = pa.schema({"label": pa.string(), "recall": pa.float64(), "precision": pa.float64()})


def run(project: Project[DetectParams], stage: str) -> None:
    split = "test" if project.split("test") else "val"
    truth = read_table(project.artifact("truth.parquet"), TRUTH)
    held_out, trained = (
        of_images(truth, (image.name for image in project.split(name))) for name in (split, "train")
    )
    detections = read_table(project.artifact(stage, "detections.parquet"), DETECTIONS)
    by_tag = tag_curves(
        read_table(project.artifact(stage, "tag_scores.parquet"), CLASS_SCORES),
        {image.name: project.tag_names[image.name] for image in project.split(split)},
    )
    with pq.ParquetFile(project.artifact("proposals.parquet")) as proposals:
        recall = proposal_recall(proposals.iter_batches() if len(held_out) else [], held_out)
    metrics = summarise(
        {
            **average_precisions(detections, held_out),
            "corloc": corloc(detections, trained),
            "proposal_recall": recall,
            "tag_map": {name: curve.ap_uninterpolated() for name, curve in by_tag.items()},
        }
    )
    write_json({"split": split, **metrics}, project.artifact(stage, "metrics.json"))
    write_csv(
        _curves_table(voc_curves(detections, held_out) or by_tag), project.artifact(stage, "curves.csv")
    )

    if untagged := sorted(recall.keys() - project.classes):
        say(f"note: no training image is tagged {', '.join(untagged)}; each counts as AP 0 in the mean")
    if len(truth) and not recall:
        say(f"note: no {split} image has an annotated object, so boxes get no AP; annotate some")
    titles = {"map_voc07": "mAP (VOC07)", "corloc": "CorLoc (train)", "tag_map": "tag AP"}
    figures = [f"{title} {metrics[key]:.1f}" for key, title in titles.items() if key in metrics]
    say(f"stage {stage} on {split}: {', '.join(figures) or 'no tagged image to score'}")


def _curves_table(curves: Mapping[str, Curve]) -> pa.Table:
    rows = [
        {"label": name, "recall": step / CURVE_STEPS, "precision": precision}
        for name, curve in curves.items()
        for step, precision in enumerate(np.round(curve.sampled(CURVE_STEPS), 4))
    ]
    return pa.Table.from_pylist(rows, CURVES)
