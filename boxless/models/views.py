"""The square views in which a scene network sees an image."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from boxless.core.records import Pixels

View = tuple[int, bool]  # quarter turns, mirrored
# Ordered so that the first few differ the most.
VIEWS = ((0, False), (1, True), (2, False), (3, True), (1, False), (0, True), (3, False), (2, True))
UPRIGHT = VIEWS[0]


def squares(images: Sequence[Pixels], side: int, cubic: bool) -> Tensor:
    """[N, 3, side, side] uint8. An oblong image is squeezed, so none of it is lost."""
    enlarging = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
    resized = [
        cv2.resize(
            each, (side, side), interpolation=cv2.INTER_AREA if min(each.shape[:2]) >= side else enlarging
        )
        for each in images
    ]
    return torch.from_numpy(np.stack(resized)).permute(0, 3, 1, 2)


def oriented(images: Tensor, view: View) -> Tensor:
    turns, mirrored = view
    return (images.flip(3) if mirrored else images).rot90(turns, (2, 3))
