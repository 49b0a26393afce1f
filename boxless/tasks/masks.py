"""The segmenter's masks of each image, kept in the per-image store."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from boxless.core.params import DetectParams
from boxless.core.records import Floats
from boxless.data.rasters import read_image
from boxless.models.device import Compute
from boxless.models.masks import Masks, find_masks
from boxless.models.segmenter import Segmenter
from boxless.models.weights import folder_digest
from boxless.tasks.cores import once, per_image_on_cores
from boxless.tasks.features import read_features
from boxless.tasks.project import Image, Project


def masks_at(
    project: Project[DetectParams], name: str, images: Sequence[Image], points: dict[str, Floats]
) -> Iterator[Masks]:
    """`name` is the segmenter's. Each image's points are in cells."""
    params, compute = project.params, Compute.choose(project.params.runtime)
    segmenters = once(lambda: [Segmenter(name, side, compute) for side in params.seeds.sides])
    model = (name, folder_digest(name), params.seeds.sides, str(compute))

    def size(image: Image) -> tuple[int, int]:
        height, width, _ = read_features(project, image).shape
        return width, height

    def segment(image: Image, path: Path) -> None:
        pixels = read_image(image.path, project.radiometry, params.scale)
        fields = dict(vars(find_masks(segmenters(), pixels, points[image.name], size(image))))
        cover = fields.pop("cover")
        np.savez_compressed(path, shares=cover.data, cells=cover.indices, starts=cover.indptr, **fields)

    def key(image: Image) -> object:
        return project.radiometry, params.scale, model, size(image), points[image.name].tolist()

    paths = per_image_on_cores(project, "masks", images, key, segment, ".npz")
    for image, path in zip(images, paths, strict=True):
        with np.load(path) as saved:
            fields = dict(saved)
        entries = (fields.pop("shares"), fields.pop("cells"), fields.pop("starts"))
        yield Masks(cover=csr_array(entries, shape=(len(fields["boxes"]), np.prod(size(image)))), **fields)
