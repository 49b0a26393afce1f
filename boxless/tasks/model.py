"""Package the last stage as a folder that works on its own."""

from safetensors.torch import load_file

from boxless.core.params import DetectParams
from boxless.data.model_folder import ModelCard, save_model
from boxless.inference.detector import FROZEN
from boxless.tasks.detectors import WEIGHTS
from boxless.tasks.features import frozen_backbone
from boxless.tasks.project import Project


def run(project: Project[DetectParams]) -> None:
    params = project.params
    weights = load_file(project.artifact(params.last_stage, WEIGHTS))
    if not params.backbone.tuned_blocks:
        weights |= frozen_backbone(params).state_dict(prefix=FROZEN)
    save_model(ModelCard.model_validate(project.card_fields()), weights, project.root / "model")
