"""An image's values as stored, from an array, a plain picture file, or anything that GDAL reads.

Pixels are taken in their stored order; an EXIF rotation is not applied, as in GDAL.
"""

import hashlib
import math
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
lazy import rasterio
lazy from rasterio.errors import RasterioError

from boxless.core.errors import DatasetError
from boxless.core.files import file_digest
from boxless.core.records import Bools
from boxless.data.folders import PLAIN_SUFFIXES

Values = NDArray[Any]  # [H, W, bands] of any number type
Window = tuple[int, int, int, int]  # x, y, width, height
EARTH_RADIUS = 6378137.0
DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".jp2": "JP2OpenJPEG", ".png": "PNG", ".bmp": "BMP"}
DRIVERS |= {".jpg": "JPEG", ".jpeg": "JPEG"}
JPEG_START = b"\xff\xd8"
# What libjpeg says of files whose pixels are whole, or that only OpenCV's build of it can decode.
HARMLESS_IN_JPEG = re.compile("extraneous bytes|JFIF|Invalid SOS|Adobe|ICC|subsampl|color conv|precision")


def sidecars(path: Path) -> list[Path]:
    """The files beside an image from which GDAL takes its georeference or mask."""
    suffix = path.suffix
    world = suffix[:2] + suffix[-1:] + ("W" if suffix.isupper() else "w")  # .jpg -> .jgw
    stem = str(path).removesuffix(suffix)
    names = [stem + end for end in (world, suffix + "w", ".wld", suffix + ".aux.xml", suffix + ".msk")]
    return [Path(name) for name in names if os.access(name, os.F_OK)]


def image_digest(path: Path) -> str:
    """Covers the sidecars too, since a mask changes the pixels that are read."""
    digests = [file_digest(each) for each in (path, *sidecars(path))]
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()[:32]


def is_plain(path: Path) -> bool:
    return path.suffix.lower() in PLAIN_SUFFIXES and not sidecars(path)


def unreadable(path: Path, cause: object) -> DatasetError:
    return DatasetError(f"{path}: cannot be read as an image ({cause}); replace or remove it")


def check_path(path: Path) -> None:
    """Archives made on Windows unpack to names that no table, and not GDAL, can hold."""
    try:
        str(path).encode()
    except UnicodeEncodeError as error:
        raise DatasetError(f"{str(path)!a}: this path is not UTF-8; rename the file or its folder") from error


class ArraySource:
    """An image held in memory, in RGB(A) order."""

    crs = transform = gsd = None
    has_nodata = False

    def __init__(self, values: Values, name: str, has_alpha: bool) -> None:
        self.values, self.name = np.atleast_3d(values), name
        self.height, self.width, self.count = self.values.shape
        self.dtype = self.values.dtype.name
        self.colour_bands = (1, 2, 3) if self.count >= 3 else (1,)
        self.has_alpha = has_alpha

    def read(self, bands: tuple[int, ...], window: Window, step: int = 1) -> tuple[Values, Bools]:
        x, y, width, height = window
        values = self.values[y : y + height : step, x : x + width : step]
        masked = self.has_alpha and self.count not in bands
        valid = values[..., -1] > 0 if masked else np.ones(values.shape[:2], bool)
        if bands == tuple(range(1, self.count + 1)):
            return values.copy(), valid
        return values.take([band - 1 for band in bands], axis=2), valid


class GdalSource:
    """An image read window by window."""

    def __init__(self, dataset: Any, name: str) -> None:
        self.dataset, self.name = dataset, name
        self.width: int = dataset.width
        self.height: int = dataset.height
        self.count: int = dataset.count
        self.dtype: str = dataset.dtypes[0]
        self.has_nodata = dataset.nodata is not None
        self.roles = [role.name for role in dataset.colorinterp]
        if {"red", "green", "blue"} <= set(self.roles):
            self.colour_bands = tuple(self.roles.index(role) + 1 for role in ("red", "green", "blue"))
        else:
            self.colour_bands = (1, 2, 3) if self.count >= 3 else (1,)
        self.transform = None if dataset.transform.is_identity else dataset.transform
        self.crs = (dataset.crs or None) if self.transform else None

    @property
    def gsd(self) -> float | None:
        """Metres on the ground per pixel, at the centre."""
        if self.crs is None or self.transform is None:
            return None
        side = math.sqrt(abs(self.transform.determinant))
        north = self.transform.f + (self.transform.d * self.width + self.transform.e * self.height) / 2
        if self.crs.is_geographic:
            return math.radians(side) * EARTH_RADIUS * math.sqrt(abs(math.cos(math.radians(north))))
        if not self.crs.is_projected:
            return None
        metres: float = side * self.crs.linear_units_factor[1]
        if self.crs.to_dict().get("proj") == "merc":  # web maps stretch by 1 / cos(latitude)
            return metres / math.cosh(north / EARTH_RADIUS)
        return metres

    def read(self, bands: tuple[int, ...], window: Window, step: int = 1) -> tuple[Values, Bools]:
        x, y, width, height = window
        shape = (len(bands), -(-height // step), -(-width // step))
        where = {"window": ((y, y + height), (x, x + width)), "out_shape": shape}
        flags = {flag.name for band in bands for flag in self.dataset.mask_flag_enums[band - 1]}
        # GDAL calls the fourth of four 8-bit bands alpha, though it is often near infrared.
        alpha_is_colour = "alpha" in flags and any(self.roles[band - 1] == "alpha" for band in bands)
        try:
            values = self.dataset.read(bands, **where).transpose(1, 2, 0)
            if flags == {"all_valid"} or alpha_is_colour:
                valid = np.ones(shape[1:], bool)
            else:  # a bright pixel may reach the nodata value in one band, so any valid band counts
                valid = self.dataset.read_masks(bands, **where).any(axis=0)
        except RasterioError as error:
            raise unreadable(Path(self.name), error.__cause__ or error) from error
        if self.roles == ["palette"]:
            colours = self.dataset.colormap(1)
            values = np.array([colours[index][:3] for index in range(len(colours))], np.uint8)[values[..., 0]]
        return values, valid


Source = ArraySource | GdalSource


@contextmanager
def open_source(source: Path | Values) -> Iterator[Source]:
    if isinstance(source, np.ndarray):
        yield _from_array(source)
        return
    check_path(source)
    if DRIVERS.get(source.suffix.lower()) == "JPEG":
        _check_jpeg(source)
    if is_plain(source):
        yield _decode(source)
    else:
        with _gdal_settings(), _open_with_gdal(source) as dataset:
            if dataset.count == 0 or dataset.dtypes[0].startswith("complex"):
                raise unreadable(source, "it has no band of real numbers")
            yield GdalSource(dataset, str(source))


def _from_array(values: Values) -> ArraySource:
    bands_first = values.ndim == 3 and values.shape[2] > max(values.shape[0], 16)
    if values.ndim not in (2, 3) or values.size == 0 or values.dtype.kind not in "uif" or bands_first:
        raise DatasetError(
            f"an array of shape {values.shape} and type {values.dtype} is no image; "
            "give numbers as [height, width] or [height, width, bands], red first"
        )
    return ArraySource(values, "the array", has_alpha=False)


def _check_jpeg(path: Path) -> None:
    """OpenCV and GDAL make up the pixels after a damaged spot. A strict decoder finds it, at 1/8 size."""
    try:
        data = path.read_bytes()
        if data.startswith(JPEG_START):
            simplejpeg.decode_jpeg(data, "gray", min_height=1, min_width=1)
    except OSError as error:
        raise unreadable(path, error.strerror) from error
    except ValueError as error:
        if not HARMLESS_IN_JPEG.search(str(error)):
            raise unreadable(path, f"truncated or damaged: {error}") from error


def _decode(path: Path) -> ArraySource:
    try:
        values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    except OSError as error:
        raise unreadable(path, error.strerror) from error
    except cv2.error as error:
        raise unreadable(path, "empty, or over a gigapixel and so to be saved as a TIFF") from error
    if values is None:
        raise unreadable(path, "truncated or damaged")
    has_alpha = values.ndim == 3 and values.shape[2] == 4
    if values.ndim == 3:
        values = cv2.cvtColor(values, cv2.COLOR_BGRA2RGBA if has_alpha else cv2.COLOR_BGR2RGB)
    # The fourth byte of a BMP is mostly padding, left at zero.
    return ArraySource(values, str(path), has_alpha and path.suffix.lower() != ".bmp")


def _gdal_settings() -> Any:
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    # By default GDAL caches up to 5% of the memory, and lists the folder for every file that it opens.
    return rasterio.Env(GDAL_CACHEMAX=128 * 2**20, GDAL_DISABLE_READDIR_ON_OPEN="TRUE")


def _open_with_gdal(path: Path) -> Any:
    try:
        # A file that only claims to be a picture could be a VRT, which makes GDAL fetch what it names.
        return rasterio.open(path.absolute(), driver=DRIVERS.get(path.suffix.lower()))
    except rasterio.errors.RasterioError as error:
        raise unreadable(path, error) from error
