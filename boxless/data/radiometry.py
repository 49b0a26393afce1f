"""From stored values to 8-bit RGB: the choice of bands, and one stretch for a whole set of images."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from boxless.core.errors import DatasetError
from boxless.core.records import Bools, Floats, Pixels, Radiometry
from boxless.data.sources import Source, Values, open_source

PERCENTILES = (1, 99)
SAMPLED_IMAGES = 64
SAMPLED_SIDE = 256


def bands_of(source: Source, wanted: tuple[int, ...] | None) -> tuple[int, ...]:
    if wanted is None:
        return source.colour_bands
    if max(wanted) > source.count:
        raise missing_band(source.name, source.count, wanted)
    return wanted


def missing_band(name: str, count: int, wanted: tuple[int, ...]) -> DatasetError:
    return DatasetError(
        f"{name}: has {count} band(s), but data.bands is {list(wanted)}; "
        "give images with those bands, or train with other data.bands"
    )


def to_pixels(values: Values, radiometry: Radiometry) -> Pixels:
    """8-bit values are taken as ready to show, whatever the stretch."""
    if values.shape[2] == 1:
        values = values.repeat(3, axis=2)
    if values.dtype == np.uint8:
        return np.ascontiguousarray(values)
    low, high = np.array([radiometry.low, radiometry.high], np.float32)
    with np.errstate(over="ignore"):  # nodata is often the lowest float
        stretched = (values.astype(np.float32, order="C") - low) * (255 / (high - low))
    pixels: Pixels = np.nan_to_num(stretched, copy=False).clip(0, 255).round().astype(np.uint8)
    return pixels


def finite(values: Values, valid: Bools) -> Bools:
    return valid & np.isfinite(values).all(axis=2) if values.dtype.kind == "f" else valid


def sample_values(sources: Sequence[Path | Values], bands: tuple[int, ...] | None) -> Floats:
    """[N, 3] valid values from a coarse grid over each image."""
    samples = [np.zeros((0, 3), np.float32)]
    for each in sources:
        with open_source(each) as source:
            step = math.ceil(max(source.width, source.height) / SAMPLED_SIDE)
            values, valid = source.read(bands_of(source, bands), (0, 0, source.width, source.height), step)
        values = values[finite(values, valid) & values.any(axis=2)]  # all zero: an undeclared collar
        samples.append(np.broadcast_to(values, (len(values), 3)).astype(np.float32))
    return np.concatenate(samples)


def fit_stretch(values: Floats, dtype: str, bands: tuple[int, ...] | None) -> Radiometry:
    """Limits are rounded outwards to a coarse grid, so that a few more images seldom move them."""
    if len(values) == 0:
        return Radiometry(dtype=dtype, bands=bands)
    low, high = np.percentile(values.astype(np.float64), PERCENTILES, axis=0)
    span = np.where(high > low, high - low, np.maximum(np.abs(high), 1))
    grid = 2 ** np.floor(np.log2(span / 4))
    low, high = np.floor(low / grid) * grid, (np.floor(high / grid) + 1) * grid
    return Radiometry(dtype=dtype, bands=bands, low=tuple(low.tolist()), high=tuple(high.tolist()))


def describe(radiometry: Radiometry) -> str:
    limits = [f"{low:g} to {high:g}" for low, high in zip(radiometry.low, radiometry.high, strict=True)]
    shown = limits[0] if len(set(limits)) == 1 else f"{', '.join(limits)} (red, green, blue)"
    return f"{radiometry.dtype} values {shown} become 0 to 255"
