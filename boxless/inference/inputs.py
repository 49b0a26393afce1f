"""The images of one job: named, checked before any work, and each given its scale."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from boxless.core.errors import BoxlessError, DatasetError
from boxless.core.progress import say
from boxless.core.records import Pixels, Radiometry
from boxless.data.headers import read_header, stored_type
from boxless.data.maps import Frame
from boxless.data.rasters import adapt_radiometry, find_images, open_raster
from boxless.data.sources import Values, is_plain, open_source

PathLike = str | os.PathLike[str]
Images = PathLike | Values | Iterable[PathLike | Values] | Mapping[str, PathLike | Values]

SAME_RESOLUTION = 0.1  # training does not resample its images either, so it has met differences this small
LARGEST_SCALE = 8  # beyond this the objects are not in the pixels, and the search takes 64 times as long


@dataclass(frozen=True)
class Input:
    name: str
    source: Path | Values
    frame: Frame
    scale: float  # the enlargement that brings it to the training images' resolution
    radiometry: Radiometry = field(default_factory=Radiometry)

    def __str__(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else self.name


def gather_inputs(images: Images, model_gsd: float | None, scale: float | None) -> list[Input]:
    if scale is not None and not 0 < scale <= LARGEST_SCALE:
        raise BoxlessError(f"scale must be over 0 and at most {LARGEST_SCALE}, not {scale}")
    inputs, problems = [], []
    for name, source in _name(images).items():
        try:
            frame = _frame(source)
            inputs.append(Input(name, source, frame, scale or _ground_scale(name, frame.gsd, model_gsd)))
        except DatasetError as error:
            problems += error.problems
    if problems or not inputs:
        raise DatasetError(problems or "no images were given")
    if model_gsd and scale is None and (count := sum(each.scale != 1 for each in inputs)):
        say(f"note: resampling {count} image(s) to the model's {model_gsd:.3g} m per pixel")
    return inputs


def with_radiometry(inputs: list[Input], trained: Radiometry) -> list[Input]:
    """Images of a number type that the model has not met share one stretch, fitted to them all."""
    types, sources = [stored_type(each.source) for each in inputs], defaultdict(list)
    for each, dtype in zip(inputs, types, strict=True):
        sources[dtype].append(each.source)
    adapted = {dtype: adapt_radiometry(trained, group) for dtype, group in sources.items()}
    return [replace(each, radiometry=adapted[dtype]) for each, dtype in zip(inputs, types, strict=True)]


def read_whole(image: Input, largest: int) -> Pixels:
    """The whole image, shrunk if a side is over `largest`."""
    with open_raster(image.source, image.radiometry) as raster:
        scale = min(1, largest / max(raster.width, raster.height))
        return raster.read(0, 0, raster.width, raster.height, scale)[0]


def _name(images: Images) -> dict[str, Path | Values]:
    """Files as `find_images` names them, and arrays by their place in the list."""
    if isinstance(images, Mapping):
        return {str(name): _source(each) for name, each in images.items()}
    listed = images if isinstance(images, Iterable) and not isinstance(images, str | np.ndarray) else [images]
    sources = [_source(each) for each in listed]
    arrays = {f"array-{place}": each for place, each in enumerate(sources) if isinstance(each, np.ndarray)}
    return {**find_images(each for each in sources if isinstance(each, Path)), **arrays}


def _source(image: object) -> Path | Values:
    if isinstance(image, str | os.PathLike):
        return Path(image).expanduser()
    if isinstance(image, np.ndarray):
        return image
    raise DatasetError(f"a {type(image).__name__} is no image; give a path or a NumPy array")


def _frame(source: Path | Values) -> Frame:
    if isinstance(source, Path) and is_plain(source):
        header = read_header(source)  # opening it would decode it
        return Frame(header.width, header.height)
    with open_source(source) as opened:
        return Frame(opened.width, opened.height, opened.crs, opened.transform, opened.gsd)


def _ground_scale(name: str, gsd: float | None, model_gsd: float | None) -> float:
    if not gsd or not model_gsd or math.isclose(gsd, model_gsd, rel_tol=SAME_RESOLUTION):
        return 1
    if gsd > LARGEST_SCALE * model_gsd:
        raise DatasetError(
            f"{name}: at {gsd:.3g} m per pixel it is too coarse for a model trained at {model_gsd:.3g} m; "
            "if its georeference is wrong, give --scale"
        )
    return gsd / model_gsd
