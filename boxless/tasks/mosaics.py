"""Strongly augmented views for a frozen backbone.

New pixels in every step would cost a pass of the backbone each. So a stage turns, jitters and joins its
images in fours once, and trains on the cached features of these mosaics beside those of the images.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

from boxless.core.params import DetectParams
from boxless.data.rasters import read_image
from boxless.inference.scoring import cells_per_pixel
from boxless.kernels.geometry import scaled_size
from boxless.models.device import Compute
from boxless.models.frozen import frozen_features
from boxless.tasks.features import features_key, frozen_backbone
from boxless.tasks.per_image import per_image
from boxless.tasks.project import Image, Project
from boxless.training import augment
from boxless.training.bags import Bag, joined, orient


@dataclass(frozen=True)
class Mosaic:
    images: tuple[Image, ...]
    turns: tuple[int, ...]
    path: Path = Path()

    def bag(self, parts: Sequence[Bag]) -> Bag:
        """The mosaic's bag, from those of its images."""
        with np.load(self.path) as saved:
            features, frames = torch.from_numpy(saved["features"]), saved["frames"]
        turned = [orient(part, False, turns) for part, turns in zip(parts, self.turns, strict=True)]
        return joined(turned, frames, features)


def cached_mosaics(project: Project[DetectParams], stage: str) -> list[Mosaic]:
    """They depend on neither `seed` nor the labels, so that changing those reuses the features."""
    params, compute = project.params, Compute.choose(project.params.runtime)
    backbone = cache(lambda: frozen_backbone(params).to(compute.device))
    rng, images = np.random.default_rng(zlib.crc32(stage.encode())), project.split("train")
    fours = rng.permutation(len(images))[: len(images) // 4 * 4].reshape(-1, 4)
    mosaics = {
        images[four[0]]: Mosaic(tuple(images[each] for each in four), tuple(rng.integers(4, size=4).tolist()))
        for four in fours
    }

    def key(first: Image) -> object:
        return features_key(project), [image.digest for image in mosaics[first].images], mosaics[first].turns

    def extract(first: Image, path: Path) -> None:
        mosaic = mosaics[first]
        colours = np.random.default_rng([int(first.digest, 16), *mosaic.turns])
        views = [augment.framed(read_image(image.path, project.radiometry)) for image in mosaic.images]
        views = [
            augment.jitter(augment.turn(*pair), colours) for pair in zip(views, mosaic.turns, strict=True)
        ]
        view = augment.mosaic(views, scaled_size(views[0].size, params.scale))
        features = frozen_features(backbone(), view.pixels, params.features, compute).cpu()
        np.savez(path, features=features, frames=view.boxes["frames"] * cells_per_pixel(features, view.size))

    paths = per_image(project, "mosaics", list(mosaics), key, extract, ".npz")
    return [replace(mosaic, path=path) for mosaic, path in zip(mosaics.values(), paths, strict=True)]
