"""Turn a stage's detections on the training images into the next stage's labels."""

from boxless.core.params import DetectParams
from boxless.core.progress import say
from boxless.data.tables import detections_table, write_table
from boxless.tasks.anchors import read_anchors
from boxless.tasks.detectors import LABELS, read_boxes
from boxless.tasks.project import Project
from boxless.training.pseudo_labels import select_pseudo_labels, with_anchors


def run(project: Project[DetectParams], stage: str) -> None:
    found, anchors = read_boxes(project, stage, "detections.parquet"), read_anchors(project)
    labels = {
        image.name: with_anchors(
            select_pseudo_labels(found[image.name], project.tags(image), project.params.pseudo),
            anchors[image.name],
        )
        for image in project.split("train")
    }
    table = detections_table(labels, project.classes)
    write_table(table, project.artifact(stage, LABELS))
    say(f"pseudo@{stage}: {len(table)} labels on {sum(map(bool, labels.values()))} of {len(labels)} images")
    if missing := sorted(set(project.classes) - set(table["label"].to_pylist())):
        say(f"pseudo@{stage}: no pseudo-labels for {', '.join(missing)}; a lower pseudo.gamma gives more")
