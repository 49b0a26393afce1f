"""Compute each image's frozen feature map once. Later steps map these files into memory."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from boxless.core.files import atomic
from boxless.core.params import DetectParams
from boxless.core.progress import say
from boxless.core.records import Pixels
from boxless.data.rasters import read_image
from boxless.models.backbones import Backbone
from boxless.models.device import Compute
from boxless.models.frozen import frozen_features
from boxless.models.weights import folder_digest
from boxless.tasks.cores import once, per_image_on_cores
from boxless.tasks.project import Image, Project


def run(project: Project[DetectParams]) -> None:
    params, features = project.params, extractor(project.params)
    images = [] if params.backbone.tuned_blocks else project.images

    def extract(image: Image, path: Path) -> None:
        np.save(path, features(read_image(image.path, project.radiometry, params.scale)).numpy())

    stored = per_image_on_cores(project, "features", images, features_key(project), extract, ".npy")
    with atomic(project.artifact("features")) as draft:
        draft.mkdir()
        (draft / "README.txt").write_text("A [rows, columns, channels] map per image, named by its digest.\n")
        for digest, path in dict(zip((image.digest for image in images), stored, strict=True)).items():
            os.link(path, draft / f"{digest}.npy")


def extractor(params: DetectParams) -> Callable[[Pixels], Tensor]:
    """Pixels to their map on the CPU. The backbone loads at the first call, which the store may spare."""
    compute = Compute.choose(params.runtime)

    @once
    def backbone() -> Backbone:
        say(f"features: {params.backbone.name} on {compute}")
        return frozen_backbone(params).to(compute.device)

    return lambda pixels: frozen_features(backbone(), pixels, params.features, compute).cpu()


def features_key(project: Project[DetectParams]) -> object:
    """All that a map depends on besides its pixels."""
    params, compute = project.params, Compute.choose(project.params.runtime)
    window = (params.features.zoom, params.features.window)
    return (
        project.radiometry,
        params.scale,
        params.backbone,
        folder_digest(params.backbone.weights),
        window,
        str(compute),
    )


def frozen_backbone(params: DetectParams) -> Backbone:
    torch.manual_seed(0)  # so that `weights: random` is one network in every step
    return Backbone(params.backbone).eval()


def read_features(project: Project[DetectParams], image: Image) -> Tensor:
    """[h, w, D] in float16."""
    return torch.from_numpy(np.load(project.artifact("features", f"{image.digest}.npy"), mmap_mode="c"))
