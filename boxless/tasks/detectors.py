"""Detectors and their inputs, read from a project's artifacts."""

import torch
from safetensors.torch import load_file

from boxless.core.params import DetectParams
from boxless.core.records import Detections, Floats
from boxless.data.tables import DETECTIONS, PROPOSALS, detections_by_image, proposals_by_image, read_table
from boxless.models.detector import Detector
from boxless.tasks.features import read_features
from boxless.tasks.project import Project

WEIGHTS, LABELS = "weights.safetensors", "labels.parquet"


def load_detector(project: Project[DetectParams], stage: str) -> Detector:
    """The detector as `stage` left it. Parts that have not been trained yet start from the seed."""
    torch.manual_seed(project.params.seed)
    detector = Detector(project.params, len(project.classes), feature_channels(project))
    detector.load_state_dict(detector.state_dict() | load_file(project.artifact(stage, WEIGHTS)))
    return detector.eval()


def feature_channels(project: Project[DetectParams]) -> int:
    return read_features(project, project.images[0]).shape[2]


def read_proposals(project: Project[DetectParams]) -> dict[str, Floats]:
    return proposals_by_image(read_table(project.artifact("proposals.parquet"), PROPOSALS))


def read_boxes(project: Project[DetectParams], stage: str, name: str) -> dict[str, Detections]:
    """A stage's detections or labels, for every image."""
    found = detections_by_image(read_table(project.artifact(stage, name), DETECTIONS), project.classes)
    return {image.name: found.get(image.name, Detections.empty()) for image in project.images}
