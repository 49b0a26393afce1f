"""A moment network's description of each image, kept in the per-image store.

It depends on no label, so other splits, seeds and corrected folders reuse it.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from boxless.core.params import SceneParams
from boxless.data.rasters import read_image
from boxless.models.device import Compute
from boxless.models.moments import MomentNet
from boxless.models.views import UPRIGHT, View, oriented, squares
from boxless.models.weights import folder_digest
from boxless.tasks.per_image import per_image
from boxless.tasks.project import Image, Project


def descriptions(
    project: Project[SceneParams], net: MomentNet, images: Sequence[Image], side: int, view: View = UPRIGHT
) -> list[Path]:
    backbone, compute = project.params.backbone, Compute.choose(project.params.runtime)
    net.to(compute.device)

    @torch.no_grad()
    def describe(image: Image, path: Path) -> None:
        pixels = squares([read_image(image.path, project.radiometry)], side, net.cubic).to(compute.device)
        with compute.frozen():
            np.save(path, net.describe(oriented(pixels, view))[0].half().cpu().numpy())

    key = (project.radiometry, backbone, folder_digest(backbone.weights), side, view, str(compute))
    return per_image(project, "descriptions", images, key, describe, ".npy")
