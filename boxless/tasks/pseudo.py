"""Turn a stage's detections on the training images into the next stage's labels."""

from boxless.core.params import DetectParams
from boxless.core.params.detection import START
from boxless.core.progress import say
from boxless.data.tables import detections_table, write_table
from boxless.tasks.boxes import LABELS, read_anchors, read_boxes
from boxless.tasks.project import Project
from boxless.training.pseudo_labels import select_pseudo_labels, with_anchors


def run(project: Project[DetectParams], stage: str) -> None:
    found, seeds = read_boxes(project, stage, "detections.parquet"), read_boxes(project, START, LABELS)
    anchors, labels = read_anchors(project), {}
    for image in project.split("train"):
        own = select_pseudo_labels(
            found[image.name], project.tags(image), seeds[image.name], project.params.pseudo
        )
        labels[image.name] = with_anchors(own, anchors[image.name])
    table = detections_table(labels, project.classes)
    write_table(table, project.artifact(stage, LABELS))
    say(f"pseudo@{stage}: {len(table)} labels on {sum(map(bool, labels.values()))} of {len(labels)} images")
    if missing := sorted(set(project.classes) - set(table["label"].to_pylist())):
        say(f"pseudo@{stage}: no pseudo-labels for {', '.join(missing)}; a lower pseudo.gamma gives more")
