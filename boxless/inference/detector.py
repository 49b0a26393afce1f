"""A trained detector that works from pixels."""

from concurrent.futures import ThreadPoolExecutor

import torch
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

BLOCKS = (2048, 4096)  # enlarged pixels: the usual side, and the most for images like the training ones
FROZEN = "frozen."  # the prefix of a frozen backbone's weights in a model folder


class ImageDetector:
    def __init__(self, card: ModelCard, weights: dict[str, Tensor], compute: Compute) -> None:
        if not isinstance(card.params, DetectParams):
            raise TypeError("this model is not a detector")
        self.params, self.compute = card.params, compute
        # A model that resizes its input must get windows of the size that it trained on.
        self.block = card.largest_side
        if not self.params.predict.sizes:
            least, most = (round(side / self.params.scale) for side in BLOCKS)
            self.block = min(max(self.block, least), most)
        self.frozen = None
        if not self.params.backbone.tuned_blocks:
            self.frozen = Backbone(self.params.backbone, pretrained=False)
            self.frozen.load_state_dict(
                {k.removeprefix(FROZEN): v for k, v in weights.items() if k.startswith(FROZEN)}
            )
            self.frozen.to(compute.device).eval()
        self.detector = Detector(self.params, len(card.classes), self.frozen.channels if self.frozen else 0)
        self.detector.load_state_dict({k: v for k, v in weights.items() if not k.startswith(FROZEN)})
        self.detector.to(compute.device).eval()

    def __call__(self, pixels: Pixels) -> Detections:
        """`pixels` are already enlarged by the model's `scale`, and so are the boxes."""
        if self.frozen:
            inputs = frozen_features(self.frozen, pixels, self.params.features, self.compute)
        else:
            inputs = torch.tensor(pixels)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            proposals = selective_search(pixels, self.params.proposals, pool)
        size = (pixels.shape[1], pixels.shape[0])
        return predict(self.detector, inputs, proposals, size, self.compute).detections
