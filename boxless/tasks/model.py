"""Package the last stage as a folder that works on its own."""

import numpy as np
from safetensors.torch import load_file

from boxless.core.params import DetectParams
from boxless.data.model_folder import ModelCard, save_model
from boxless.inference.detector import FROZEN
from boxless.metrics.threshold import map_threshold
from boxless.tasks.boxes import read_boxes
from boxless.tasks.detectors import WEIGHTS
from boxless.tasks.features import frozen_backbone
from boxless.tasks.project import Project


def run(project: Project[DetectParams]) -> None:
    params = project.params
    weights = load_file(project.artifact(params.last_stage, WEIGHTS))
    if not params.backbone.tuned_blocks:
        weights |= frozen_backbone(params).state_dict(prefix=FROZEN)
    card = ModelCard.model_validate(project.card_fields() | {"map_threshold": _threshold(project)})
    save_model(card, weights, project.root / "model")


def _threshold(project: Project[DetectParams]) -> float:
    found, images = (
        read_boxes(project, project.params.last_stage, "detections.parquet"),
        project.split("train"),
    )
    false_scores = [
        found[image.name].scores[~project.tags(image)[found[image.name].labels]] for image in images
    ]
    return map_threshold(
        np.concatenate(false_scores), sum(image.width * image.height for image in images) / 1e6
    )
