"""Write report.html for a classifier."""

import json

import pyarrow.csv

from boxless.core.params import SceneParams
from boxless.data.rasters import read_image
from boxless.reports.evidence import draw_evidence
from boxless.reports.scenes import choose_examples, write_scene_report
from boxless.tasks.project import Project
from boxless.tasks.scene_evaluate import verdicts
from boxless.tasks.scenes import finishing_labels, make_classifier, trained_weights


def run(project: Project[SceneParams]) -> None:
    metrics = json.loads((project.root / "metrics.json").read_bytes())
    # The network that was scored, not the finished one, which has since learnt these images.
    classifier = make_classifier(project, trained_weights(project, with_bank=True))
    paths = {image.name: image.path for image in project.images}
    pictures = {}
    for verdict in choose_examples(verdicts(project, metrics["split"])):
        pixels = read_image(paths[verdict.image], project.radiometry)
        pictures[verdict] = draw_evidence(pixels, classifier.explain(pixels), project.classes, longest=320)
    write_scene_report(
        project.root / "report.html",
        metrics,
        pyarrow.csv.read_csv(project.artifact("train", "log.csv")),
        pictures,
        trained=len(project.split("train")),
        finished=len(finishing_labels(project)),
    )
