"""Detectors and their inputs, read from a project's artifacts."""

import torch
from safetensors.torch import load_file
from torch import Tensor

from boxless.core.params import DetectParams
from boxless.core.params.detection import START
from boxless.data.rasters import read_image
from boxless.models.detector import Detector
from boxless.tasks.features import read_features
from boxless.tasks.project import Image, Project

WEIGHTS = "weights.safetensors"


def load_detector(project: Project[DetectParams], stage: str) -> Detector:
    """The detector as `stage` left it. Parts that have not been trained yet start from the seed."""
    torch.manual_seed(project.params.seed)
    channels = 0 if project.params.backbone.tuned_blocks else feature_channels(project)
    detector = Detector(project.params, len(project.classes), channels, pretrained=stage == START)
    saved = load_file(project.artifact(stage, WEIGHTS))
    detector.load_state_dict({name: saved.get(name, first) for name, first in detector.state_dict().items()})
    return detector.eval()


def read_inputs(project: Project[DetectParams], image: Image) -> Tensor:
    """The cached [h, w, D] map or, for a tuned backbone, the pixels enlarged by `scale`."""
    if project.params.backbone.tuned_blocks:
        return torch.from_numpy(read_image(image.path, project.radiometry, project.params.scale))
    return read_features(project, image)


def feature_channels(project: Project[DetectParams]) -> int:
    return read_features(project, project.images[0]).shape[2]
