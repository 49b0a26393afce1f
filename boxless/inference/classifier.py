"""Class probabilities of whole images, and the regions that decided them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from boxless.core.errors import BoxlessError
from boxless.core.params import SceneParams
from boxless.core.records import Floats, Pixels
from boxless.data.model_folder import ModelCard
from boxless.models.bank import BANK_BIAS, BANK_WEIGHT
from boxless.models.device import Compute
from boxless.models.dwsl import SceneNet
from boxless.models.moments import MomentNet
from boxless.models.pooling import top_bottom_cells
from boxless.models.views import VIEWS, oriented, squares
from boxless.reports.evidence import Evidence

PIXELS_PER_PASS = {"cpu": 8 * 224**2, "cuda": 128 * 224**2}


def scene_net(params: SceneParams, classes: int, tile: int, pretrained: bool) -> SceneNet | MomentNet:
    if params.model.head == "moments":
        return MomentNet(params, classes, tile, pretrained)
    return SceneNet(params, classes, pretrained)


class ImageClassifier:
    def __init__(self, card: ModelCard, weights: dict[str, Tensor], compute: Compute) -> None:
        if not isinstance(card.params, SceneParams):
            raise BoxlessError("this model is a detector; use `boxless detect`")
        self.compute, self.class_count = compute, len(card.classes)
        self.views = VIEWS[: card.params.predict.views]
        weights = dict(weights)
        self.bank = [weights.pop(name) for name in (BANK_WEIGHT, BANK_BIAS) if name in weights]
        self.net = scene_net(card.params, self.class_count, card.tile, pretrained=False)
        self.net.load_state_dict(weights)
        self.net.to(compute.device).eval()
        self.sizes = list(dict.fromkeys([self.net.size, *map(self.net.input_side, card.params.bank.sizes)]))

    def __call__(self, images: Sequence[Pixels]) -> Floats:
        """[N, C] probabilities."""
        return self.probabilities(self.size_scores(images))

    def size_scores(self, images: Sequence[Pixels]) -> Tensor:
        """[N, sizes, C]: the network's class scores at each input size, averaged over the views."""
        if not images:
            return torch.zeros(0, len(self.sizes), self.class_count)
        return torch.stack([self._run(images, side)[0] for side in self.sizes], dim=1)

    def explain(self, pixels: Pixels) -> Evidence:
        """The same probabilities, with the heatmaps of the upright view that went into them."""
        runs = [self._run([pixels], side) for side in self.sizes]
        probabilities = self.probabilities(torch.stack([scores for scores, _ in runs], dim=1))[0]
        heatmaps, pooling = runs[0][1][0], self.net.params
        top, bottom = top_bottom_cells(heatmaps[probabilities.argmax()], pooling.k, pooling.m)
        # The context convolution gives no value near the edge, so the drawn map repeats its outermost.
        border = self.net.border
        spanning = np.pad(heatmaps.numpy(), ((0, 0), (border, border), (border, border)), mode="edge")
        cell = np.array(pixels.shape[1::-1]) / spanning.shape[:0:-1]  # width, height

        def boxes(cells: Tensor) -> Floats:
            corner = np.stack(np.divmod(cells.numpy(), heatmaps.shape[-1])[::-1], axis=1) + border
            return np.hstack([corner * cell, (corner + 1) * cell], dtype=np.float32)

        return Evidence(probabilities, spanning, boxes(top), boxes(bottom))

    @torch.no_grad()
    def _run(self, images: Sequence[Pixels], side: int) -> tuple[Tensor, Tensor]:
        """Class scores [N, C] and the upright heatmaps [N, C, h, w]."""
        chunk = max(1, PIXELS_PER_PASS[self.compute.device.type] // (side**2 * len(self.views)))
        scores, upright = [], []
        for start in range(0, len(images), chunk):
            batch = squares(images[start : start + chunk], side, self.net.cubic).to(self.compute.device)
            views = [oriented(batch, view) for view in self.views]
            with self.compute.frozen():
                heatmaps = self.net.heatmaps(torch.cat(views)).unflatten(0, (len(views), -1))
            scores.append(self.net.pool(heatmaps).mean(0))
            upright.append(heatmaps[0])
        return torch.cat(scores).cpu(), torch.cat(upright).cpu()

    def probabilities(self, scores: Tensor) -> Floats:
        """[N, C] from `size_scores`."""
        logits = torch.nn.functional.linear(scores.flatten(1), *self.bank) if self.bank else scores[:, 0]
        return logits.softmax(1).numpy()
