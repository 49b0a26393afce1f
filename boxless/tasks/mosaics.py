"""Strongly augmented views for a frozen backbone.

New pixels in every step would cost a pass of the backbone each. So a stage turns, jitters and joins its
images in fours once, and trains on the cached features of these mosaics beside those of the images.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from boxless.core.params import DetectParams
from boxless.data.rasters import read_image
from boxless.inference.scoring import cells_per_pixel
from boxless.tasks.cores import per_image_on_cores
from boxless.tasks.features import extractor, features_key
from boxless.tasks.guard import unchanged_images
from boxless.tasks.project import Image, Project
from boxless.training import augment
from boxless.training.bags import Bag, joined, orient

RESTART = 32  # grouping starts afresh after one image in so many, which keeps a change from spreading


@dataclass(frozen=True)
class Mosaic:
    images: tuple[Image, ...]
    turns: tuple[int, ...]
    path: Path = Path()

    def bag(self, parts: Sequence[Bag]) -> Bag:
        """The mosaic's bag, from those of its images."""
        saved = load_file(self.path)  # mapped, so a window of a large mosaic reads only itself
        outlines = [replace(part, inputs=part.inputs[..., :0]) for part in parts]  # only the boxes need turn
        turned = [orient(part, False, turns) for part, turns in zip(outlines, self.turns, strict=True)]
        return joined(turned, saved["frames"].numpy(), saved["features"])


def cached_mosaics(project: Project[DetectParams], stage: str) -> list[Mosaic]:
    """They depend on neither `seed` nor the labels, so that changing those reuses the features."""
    params, to_map = project.params, extractor(project.params)
    mosaics = {mosaic.images[0]: mosaic for mosaic in plan_mosaics(project.split("train"), stage)}
    network = features_key(project)

    def key(first: Image) -> object:
        return network, [image.digest for image in mosaics[first].images], mosaics[first].turns

    def extract(first: Image, path: Path) -> None:
        mosaic, views = mosaics[first], []
        colours = np.random.default_rng([int(first.digest, 16), *mosaic.turns])
        with unchanged_images(mosaic.images):
            for image, turns in zip(mosaic.images, mosaic.turns, strict=True):
                whole = augment.framed(read_image(image.path, project.radiometry, params.scale))
                views.append(augment.jitter(augment.turn(whole, turns), colours))
        view = augment.mosaic(views, views[0].size)
        features = to_map(view.pixels)
        frames = torch.from_numpy(view.boxes["frames"] * cells_per_pixel(features, view.size))
        save_file({"features": features, "frames": frames}, path)

    paths = per_image_on_cores(project, "mosaics", list(mosaics), key, extract, ".safetensors")
    return [replace(mosaic, path=path) for mosaic, path in zip(mosaics.values(), paths, strict=True)]


def plan_mosaics(images: Sequence[Image], stage: str) -> Iterator[Mosaic]:
    """Fours of about one size, so that each is halved. A new image changes only a few of them."""

    def lot(image: Image) -> int:
        return zlib.crc32(f"{image.digest} {stage}".encode())

    def size_class(image: Image) -> tuple[int, int]:
        return round(2 * math.log2(image.width)), round(2 * math.log2(image.height))

    for (width, height), alike in groupby(
        sorted(images, key=lambda each: (size_class(each), lot(each))), size_class
    ):
        four: list[Image] = []
        for image in alike:
            four.append(image)
            if len(four) == 4:
                step = 1 if width == height else 2  # an oblong image on its side would not fit its quarter
                yield Mosaic(tuple(four), tuple(lot(each) // RESTART * step % 4 for each in four))
            if len(four) == 4 or lot(image) % RESTART == 0:
                four = []
