"""The few boxes and points that the user gave to training on purpose."""

import numpy as np
import pyarrow as pa

from boxless.core.params import DetectParams
from boxless.core.records import Detections
from boxless.data.tables import TRUTH, detections_by_image, read_table
from boxless.tasks.project import Project


def read_anchors(project: Project[DetectParams]) -> dict[str, Detections]:
    """For every training image, in its own pixels. A point is a box with no area."""
    table = read_table(project.artifact("anchors.parquet"), TRUTH)
    table = table.append_column("score", pa.array(np.ones(len(table), np.float32)))
    given = detections_by_image(table, project.classes)
    return {image.name: given.get(image.name, Detections.empty()) for image in project.split("train")}
