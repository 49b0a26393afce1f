"""A trained detector that works from pixels."""

from torch import Tensor

from boxless.core.params import DetectParams
from boxless.core.records import Detections, Pixels
from boxless.data.model_folder import ModelCard
from boxless.inference.scoring import predict
from boxless.kernels.selective_search import selective_search
from boxless.models.backbones import Backbone
from boxless.models.detector import Detector
from boxless.models.device import Compute
from boxless.models.frozen import frozen_features

BLOCK = 2048  # enlarged pixels
FROZEN = "frozen."  # the prefix of a frozen backbone's weights in a model folder


class ImageDetector:
    def __init__(self, card: ModelCard, weights: dict[str, Tensor], compute: Compute) -> None:
        if not isinstance(card.params, DetectParams):
            raise TypeError("this model is not a detector")
        self.params, self.compute = card.params, compute
        self.block = max(card.largest_side, round(BLOCK / self.params.scale))
        self.backbone = Backbone(self.params.backbone, pretrained=False)
        self.detector = Detector(self.params, len(card.classes), self.backbone.channels)
        self.backbone.load_state_dict(
            {k.removeprefix(FROZEN): v for k, v in weights.items() if k.startswith(FROZEN)}
        )
        self.detector.load_state_dict({k: v for k, v in weights.items() if not k.startswith(FROZEN)})
        self.backbone.to(compute.device).eval()
        self.detector.to(compute.device).eval()

    def __call__(self, pixels: Pixels) -> Detections:
        """`pixels` are already enlarged by the model's `scale`, and so are the boxes."""
        features = frozen_features(self.backbone, pixels, self.params.features, self.compute)
        proposals = selective_search(pixels, self.params.proposals)
        return predict(self.detector, features, proposals, (pixels.shape[1], pixels.shape[0])).detections
