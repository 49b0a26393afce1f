"""The one image reader of training and inference: any supported file or array as 8-bit RGB."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np

from boxless.core.errors import DatasetError
from boxless.core.progress import say
from boxless.core.records import Bools, Pixels, Radiometry
from boxless.data.folders import find_images
from boxless.data.headers import stored_type
from boxless.data.radiometry import (
    SAMPLED_IMAGES,
    bands_of,
    describe,
    finite,
    fit_stretch,
    sample_values,
    to_pixels,
)
from boxless.data.sources import Source, Values, open_source

__all__ = ["Raster", "adapt_radiometry", "find_images", "open_raster", "read_image"]

LARGEST_READ = 64_000_000  # pixels; a larger window that is to be shrunk is thinned while it is read


class Raster:
    """An open image. `crs`, `transform` and `gsd` are None without a georeference. Not thread-safe."""

    def __init__(self, source: Source, radiometry: Radiometry) -> None:
        self._source, self._radiometry = source, radiometry
        self._bands = bands_of(source, radiometry.bands)
        self.width, self.height = source.width, source.height
        self.crs, self.transform, self.gsd = source.crs, source.transform, source.gsd

    def read(self, x: int, y: int, width: int, height: int, scale: float = 1.0) -> tuple[Pixels, Bools]:
        """A window inside the image, enlarged by `scale`, and which of its pixels hold data."""
        step = max(1, int(0.5 / scale)) if width * height > LARGEST_READ else 1
        values, valid = self._source.read(self._bands, (x, y, width, height), step)
        valid = finite(values, valid)
        pixels = to_pixels(values, self._radiometry)
        # An 8-bit nodata value is also a colour: blacking it out would punch holes in white roofs.
        if not (self._source.has_nodata and values.dtype == np.uint8) and not valid.all():
            pixels[~valid] = 0
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
        if size == pixels.shape[1::-1]:
            return pixels, valid
        resized = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
        mask = cv2.resize(valid.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        return np.asarray(resized, np.uint8), mask.astype(bool)


@contextmanager
def open_raster(source: Path | Values, radiometry: Radiometry) -> Iterator[Raster]:
    with open_source(source) as opened:
        if opened.dtype not in ("uint8", radiometry.dtype):
            radiometry = adapt_radiometry(radiometry, [source])
        yield Raster(opened, radiometry)


def read_image(source: Path | Values, radiometry: Radiometry, scale: float = 1.0) -> Pixels:
    with open_raster(source, radiometry) as raster:
        return raster.read(0, 0, raster.width, raster.height, scale)[0]


def adapt_radiometry(radiometry: Radiometry, sources: Iterable[Path | Values]) -> Radiometry:
    """One stretch for all the inputs whose number type the model was not trained on.

    Unreadable inputs are passed over here; reading them reports them.
    """
    by_type: dict[str, list[Path | Values]] = {}
    for source in sources:
        with suppress(DatasetError):
            by_type.setdefault(stored_type(source), []).append(source)
    by_type.pop("uint8", None)
    if not by_type or radiometry.dtype in by_type:
        return radiometry
    dtype, inputs = max(by_type.items(), key=lambda item: len(item[1]))
    samples = [np.zeros((0, 3), np.float32)]
    for source in inputs[:: -(-len(inputs) // SAMPLED_IMAGES)]:
        with suppress(DatasetError):
            samples.append(sample_values([source], radiometry.bands))
    values = np.concatenate(samples)
    middle = np.median(to_pixels(values[None], radiometry)) if len(values) else 0
    if radiometry.dtype != "uint8" and 0 < middle < 255:
        adapted = radiometry.model_copy(update={"dtype": dtype})  # the same units in another type
    else:
        adapted = fit_stretch(values, dtype, radiometry.bands)
    say(f"note: the model was trained on {radiometry.dtype}; in {len(inputs)} image(s), {describe(adapted)}")
    return adapted
