"""Object masks from SAM 2, prompted with single points."""

from typing import Any

import cv2
import numpy as np
import torch
lazy from transformers import Sam2Config, Sam2Model
lazy from transformers.utils import logging

from boxless.core.errors import BoxlessError
from boxless.core.records import Floats, Pixels
from boxless.models.backbones import IMAGENET
from boxless.models.device import Compute
from boxless.models.weights import limit_hub_wait

MEAN, DEVIATION = (np.array(IMAGENET[name], np.float32) for name in ("mean", "std"))


class Segmenter:
    def __init__(self, name: str, side: int, compute: Compute) -> None:
        logging.set_verbosity_error()  # the checkpoints also hold video parts, which go unused
        logging.disable_progress_bar()
        limit_hub_wait()
        try:
            config: Any = Sam2Config.from_pretrained(name)
            config.prompt_encoder_config.image_size = side
            config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
            model = Sam2Model.from_pretrained(name, config=config, dtype=torch.float32, use_safetensors=True)
        except (OSError, ValueError) as error:
            raise BoxlessError(
                f"seeds.segmenter: cannot load {name!r} ({error}). Give a folder with a SAM 2 model, "
                "or set seeds.segmenter=null to do without"
            ) from error
        self.model, self.side, self.compute = model.to(compute.device).eval(), side, compute
        self.batch = 128 if compute.device.type == "cuda" else 6  # on a CPU, what stays in the cache

    @torch.no_grad()
    def __call__(self, pixels: Pixels, points: Floats) -> tuple[Floats, Floats]:
        """Three masks for each of P points, whose x and y run from 0 to 1.

        Returns logits [3P, side / 4, side / 4] over the whole of `pixels`, and predicted IoUs [3P].
        """
        square = cv2.resize(pixels, (self.side, self.side), interpolation=cv2.INTER_CUBIC)
        normalised = (square / np.float32(255) - MEAN) / DEVIATION
        image = torch.from_numpy(normalised).to(self.compute.device).permute(2, 0, 1)[None]
        prompts = torch.from_numpy(points * self.side).to(self.compute.device)[None, :, None]
        with self.compute.frozen():
            embeddings = self.model.get_image_embeddings(image)
            outputs = [
                self.model(image_embeddings=embeddings, input_points=part)
                for part in prompts.split(self.batch, dim=1)
            ]
        logits = torch.cat([output.pred_masks[0].flatten(0, 1) for output in outputs])
        ious = torch.cat([output.iou_scores.flatten() for output in outputs])
        return logits.float().cpu().numpy(), ious.float().cpu().numpy()
