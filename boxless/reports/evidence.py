"""Why a scene got its label, as a picture (the DWSL paper's Fig. 7)."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from boxless.core.records import Floats, Pixels
from boxless.reports.overlays import draw_boxes, draw_heat

GREEN, RED = (0, 230, 0), (255, 30, 30)
LEAST_SIDE = 320  # smaller images are enlarged so that boxes and text fit
CAPTION_HEIGHT = 24


@dataclass(frozen=True)
class Evidence:
    probabilities: Floats  # [C]
    heatmaps: Floats  # [C, h, w] class scores of cells that span the image
    top: Floats  # [K, 4] the likeliest class's highest cells in the image's pixels, the highest first
    bottom: Floats  # [M, 4] its lowest cells, the lowest first

    @property
    def label(self) -> int:
        return int(self.probabilities.argmax())


def draw_evidence(pixels: Pixels, evidence: Evidence, classes: Sequence[str], longest: int = 1024) -> Pixels:
    """The image with its top regions in green and bottom regions in red, beside its heatmap."""
    scale = min(max(*pixels.shape[:2], LEAST_SIDE), longest) / max(pixels.shape[:2])
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    panel = np.asarray(
        cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR), np.uint8
    )
    regions = draw_boxes(draw_boxes(panel, evidence.bottom * scale, RED), evidence.top * scale, GREEN)
    heat = evidence.heatmaps[evidence.label]
    picture = np.hstack([regions, draw_heat(panel, (heat - heat.min()) / (np.ptp(heat) + 1e-9))])
    caption = np.full((CAPTION_HEIGHT, picture.shape[1], 3), 255, np.uint8)
    text = f"{classes[evidence.label]} {evidence.probabilities[evidence.label]:.2f}"
    cv2.putText(caption, text, (4, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA)
    return np.vstack([picture, caption])
