"""A project's tables of boxes, image by image, in each image's own pixels."""

import numpy as np
import pyarrow as pa

from boxless.core.params import DetectParams
from boxless.core.records import Detections
from boxless.data.proposal_index import ProposalIndex
from boxless.data.tables import DETECTIONS, TRUTH, detections_by_image, read_table
from boxless.tasks.project import Project

LABELS = "labels.parquet"


def read_proposals(project: Project[DetectParams]) -> ProposalIndex:
    return ProposalIndex(project.artifact("proposals.parquet"), project.root)


def read_boxes(project: Project[DetectParams], stage: str, name: str) -> dict[str, Detections]:
    """A stage's detections or labels, for every image."""
    found = detections_by_image(read_table(project.artifact(stage, name), DETECTIONS), project.classes)
    return {image.name: found.get(image.name, Detections.empty()) for image in project.images}


def read_anchors(project: Project[DetectParams]) -> dict[str, Detections]:
    """What the user gave to training on purpose, for every training image. A point has no area."""
    table = read_table(project.artifact("anchors.parquet"), TRUTH)
    table = table.append_column("score", pa.array(np.ones(len(table), np.float32)))
    given = detections_by_image(table, project.classes)
    return {image.name: given.get(image.name, Detections.empty()) for image in project.split("train")}
