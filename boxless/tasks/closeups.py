"""New views of the seeds for a frozen backbone: mosaics of crops about them, at about their own scale.

A cached map shows an object in one place of one window, with one setting. A close-up shows it turned,
recoloured and beside other ground. Classes take turns, so the rare ones gain the most.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice, repeat
from pathlib import Path
from statistics import median

import numpy as np
import torch

from boxless.core.params import DetectParams
from boxless.core.params.detection import START
from boxless.core.records import Detections, Floats, Pixels
from boxless.data.rasters import Raster, open_raster
from boxless.kernels.geometry import box_factors, resize_pixels
from boxless.tasks.boxes import LABELS, read_boxes
from boxless.tasks.cores import per_image_on_cores
from boxless.tasks.features import extractor, features_key
from boxless.tasks.guard import unchanged_images
from boxless.tasks.project import Image, Project
from boxless.training import augment
from boxless.training.bags import Bag, cropped, joined, orient

OCTAVES = 0.4  # a crop's scale changes by up to this much either way
ROOM = (1.1, 1.5)  # a crop's least side over its seed's; a large object is shrunk to fit
MOST_STRETCH = 1.5  # a small or narrow image may have no crop that fills a square without distortion
VIEWS_PER_SEED = 2  # on average at most, so that a small dataset stays quick
QUARTERS = np.array([[0, 0, 1, 1], [1, 0, 2, 1], [0, 1, 1, 2], [1, 1, 2, 2]]) / 2


@dataclass(frozen=True)
class Crop:
    image: Image
    box: tuple[int, ...]  # in the file's pixels
    mirrored: bool
    turns: int


@dataclass(frozen=True)
class Closeup:
    crops: tuple[Crop, ...]
    path: Path = Path()

    @property
    def images(self) -> tuple[Image, ...]:
        return tuple(crop.image for crop in self.crops)

    def bag(self, parts: Sequence[Bag]) -> Bag:
        """The mosaic's bag, from those of its images."""
        features, outlines = torch.from_numpy(np.load(self.path, mmap_mode="c")), []
        for crop, part in zip(self.crops, parts, strict=True):
            size = (crop.image.width, crop.image.height)
            whole = replace(
                part.scale_boxes(box_factors(part.size, size)), inputs=torch.empty(*size[::-1], 0)
            )
            outlines.append(orient(cropped(whole, np.array(crop.box)), crop.mirrored, crop.turns))
        return joined(outlines, (QUARTERS * len(features)).astype(np.float32), features, share=1)


def cached_closeups(project: Project[DetectParams], count: int) -> list[Closeup]:
    """The first of one series, which depends on the seeds alone. So stages and `seed`s share features."""
    params, features, network = project.params, extractor(project.params), features_key(project)
    images = project.split("train")
    usual = params.scale * median(min(image.width, image.height) for image in images)
    side = max(1, round(min(params.features.window / params.features.zoom / 2, usual)))
    crops = plan_crops(images, read_boxes(project, START, LABELS), side / params.scale)
    fours = [Closeup(four) for four in islice(zip(crops, crops, crops, crops, strict=False), count)]
    # The store files results by image, and one image may come first in several.
    closeups = {replace(each.images[0], name=str(number)): each for number, each in enumerate(fours)}

    by_image = defaultdict(list)
    for crop in chain.from_iterable(each.crops for each in fours):
        by_image[crop.image].append(crop)

    @cache
    def cut(image: Image) -> dict[Crop, Pixels]:
        """All at once, since a large file is slow to check and to decode."""
        with unchanged_images([image]), open_raster(image.path, project.radiometry) as raster:
            return {crop: _read(raster, crop, side) for crop in by_image[image]}

    def key(first: Image) -> object:
        return network, side, [vars(crop) | {"image": crop.image.digest} for crop in closeups[first].crops]

    def extract(first: Image, path: Path) -> None:
        closeup = closeups[first]
        colours = np.random.default_rng([int(first.digest, 16), *closeup.crops[0].box])
        views = [augment.framed(cut(crop.image)[crop]) for crop in closeup.crops]
        pixels = augment.mosaic(
            [augment.jitter(view, colours) for view in views], (2 * side, 2 * side)
        ).pixels
        np.save(path, features(pixels).numpy())

    paths = per_image_on_cores(project, "closeups", list(closeups), key, extract, ".npy")
    return [replace(closeup, path=path) for closeup, path in zip(fours, paths, strict=True)]


def plan_crops(images: Sequence[Image], seeds: Mapping[str, Detections], side: float) -> Iterator[Crop]:
    """Crops of about `side` pixels, each about a seed. Every four show different classes if they can."""
    rng, by_class = np.random.default_rng(0), defaultdict(list)
    for image in images:
        for label in np.unique(seeds[image.name].labels):
            by_class[label].append(image)
    turns = (label for labels in repeat(sorted(by_class)) for label in rng.permutation(labels))
    for label in islice(turns, VIEWS_PER_SEED * sum(len(seeds[image.name]) for image in images)):
        image = by_class[label][rng.integers(len(by_class[label]))]
        seed = rng.choice(seeds[image.name].boxes[seeds[image.name].labels == label])
        crop = Crop(image, _box_about(seed, image, side, rng), bool(rng.integers(2)), int(rng.integers(4)))
        short, long = sorted(np.subtract(crop.box[2:], crop.box[:2]))
        if max(side, long) <= MOST_STRETCH * short:
            yield crop


def _box_about(seed: Floats, image: Image, side: float, rng: np.random.Generator) -> tuple[int, ...]:
    size = np.array([image.width, image.height])
    side = max(side * 2 ** rng.uniform(-OCTAVES, OCTAVES), max(seed[2:] - seed[:2]) * rng.uniform(*ROOM))
    sides = np.minimum(np.ceil(side), size)
    low = (seed[2:] - sides).clip(0, size - sides)
    corner = np.floor(low + rng.random(2) * (seed[:2].clip(low, size - sides) - low))
    return tuple(int(edge) for edge in (*corner, *(corner + sides)))


def _read(raster: Raster, crop: Crop, side: int) -> Pixels:
    x1, y1, x2, y2 = crop.box
    pixels, _ = raster.read(x1, y1, x2 - x1, y2 - y1, side / max(x2 - x1, y2 - y1))
    square = resize_pixels(pixels, (side, side))
    return np.ascontiguousarray(np.rot90(square[:, ::-1] if crop.mirrored else square, crop.turns))
