"""What an image file holds, and that it is whole, found without decoding it."""

import hashlib
import io
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, ExifTags, ImageFile, JpegImagePlugin, PngImagePlugin

from boxless.data.sources import (
    JPEG_START,
    Values,
    check_path,
    image_digest,
    is_plain,
    open_source,
    unreadable,
)

JPEG_END = b"\xff\xd9"
PNG_DEPTH_AT = 24  # the byte of the IHDR chunk that holds the bits per sample
# Called directly, since `Image.open` refuses large scenes as decompression bombs.
PARSERS: dict[bytes, type[ImageFile.ImageFile]] = {
    JPEG_START: JpegImagePlugin.JpegImageFile,
    b"\x89P": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}


@dataclass(frozen=True)
class Footprint:
    crs: str
    bounds: tuple[float, float, float, float]  # west, south, east, north


@dataclass(frozen=True)
class Header:
    digest: str
    width: int
    height: int
    bands: int
    dtype: str
    gsd: float | None = None
    footprint: Footprint | None = None
    bands_are_guessed: bool = False  # more than three, and none says that it is red
    is_turned: bool = False  # by an EXIF rotation, in the tools that apply one


def stored_type(source: Path | Values) -> str:
    if isinstance(source, Path) and is_plain(source):
        try:
            with source.open("rb") as file:
                return _plain_type(file.read(PNG_DEPTH_AT + 1))
        except OSError as error:
            raise unreadable(source, error.strerror) from error
    with open_source(source) as opened:
        return opened.dtype


def is_turned(data: bytes) -> bool:
    """Whether these are the bytes of a JPEG that asks to be shown rotated or mirrored."""
    if data.find(b"Exif\0", 0, 2**16) < 0:
        return False
    try:
        exif = JpegImagePlugin.JpegImageFile(io.BytesIO(data)).getexif()
        return exif.get(ExifTags.Base.Orientation) in range(2, 9)
    except OSError, SyntaxError, ValueError, struct.error:
        return False


def read_header(path: Path) -> Header:
    check_path(path)
    try:
        if is_plain(path):
            data = path.read_bytes()
            if header := _plain_header(data):
                return header
        return _decoded_header(path)
    except OSError as error:
        raise unreadable(path, error.strerror) from error


def _plain_type(start: bytes) -> str:
    is_deep_png = start.startswith(b"\x89PNG") and start[PNG_DEPTH_AT : PNG_DEPTH_AT + 1] == b"\x10"
    return "uint16" if is_deep_png else "uint8"


def _plain_header(data: bytes) -> Header | None:
    """None where the file's structure is in doubt, which leaves the verdict to the decoder."""
    stream = io.BytesIO(data)
    try:
        image = PARSERS[data[:2]](stream)
        if image.format == "JPEG":
            is_whole = data.rfind(JPEG_END, stream.tell()) >= 0  # past the header, which may hold a thumbnail
        elif image.format == "BMP":
            is_whole = 0 < int.from_bytes(data[2:6], "little") <= len(data)
        else:
            image.verify()  # every chunk's checksum
            is_whole = True
    except KeyError, OSError, SyntaxError, ValueError:
        return None
    if not is_whole:
        return None
    bands = {"P": 3, "CMYK": 3, "LA": 4}.get(image.mode, len(image.getbands()))  # as they are decoded
    digest = hashlib.sha256(data).hexdigest()[:32]
    return Header(digest, *image.size, bands, _plain_type(data), is_turned=is_turned(data))


def _decoded_header(path: Path) -> Header:
    with open_source(path) as source:
        width, height = source.width, source.height
        source.read((source.count,), (width - 1, height - 1, 1, 1))  # a cut file loses its last block
        footprint = None
        if source.transform:
            corners = [(x, y) for x in (0, width) for y in (0, height)]
            source.transform.itransform(corners)
            (west, south), (east, north) = np.min(corners, axis=0), np.max(corners, axis=0)
            footprint = Footprint(source.crs.wkt if source.crs else "", (west, south, east, north))
        guessed = source.count > 3 and "red" not in getattr(source, "roles", ["red"])
        return Header(
            image_digest(path), width, height, source.count, source.dtype, source.gsd, footprint, guessed
        )
