"""What every reader returns, whatever the format: one entry per image, before any image is opened."""

import math
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from boxless.core.errors import DatasetError

Size = tuple[int, int]  # width, height
DECIMAL_COMMA = re.compile(r"-?\d+,(\d{1,2}|\d{4,})")  # 1,234 could mean two things
INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]")  # with terminal colour codes
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
FLAG_WORDS = dict.fromkeys(("true", "yes", "y", "x"), True) | dict.fromkeys(("false", "no", "n", ""), False)


class Box(NamedTuple):
    """Pixel edges, as annotated: it may still be empty or lie off the image."""

    label: str
    x1: float
    y1: float
    x2: float
    y2: float
    difficult: bool = False


@dataclass
class Entry:
    name: str  # as the data spells it
    place: str  # the file and row, for messages
    other_name: str | None = None  # tried when `name` finds no image
    image: str | None = None  # the file that it means, as a path from the listing's root
    tags: list[str] | None = None  # None: they come from the boxes
    boxes: list[Box] | None = None  # None: not annotated with boxes
    in_fractions: bool = False  # the boxes are shares of the image's sides, not pixels
    size: Size | None = None  # as the annotation states it
    split: str | None = None
    group: str | None = None


@dataclass
class Listing:
    layout: str
    root: Path
    entries: list[Entry]
    files: list[str]  # the annotation files read, as paths from the root
    images: list[str] = field(default_factory=list)  # every image that could have had an entry

    @property
    def source(self) -> Path:
        """What to name in a message about the whole."""
        return self.root / self.files[0] if len(self.files) == 1 else self.root


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DatasetError(
            f"{path}:{line}: the encoding is not UTF-8; save it as UTF-8 (in Excel: CSV UTF-8, or xlsx)"
        ) from error
    except OSError as error:
        raise DatasetError(f"{path}: cannot be read ({error.strerror})") from error


def clean(text: str) -> str:
    """A label or a heading without stray spaces or invisible characters, with its accents in one form."""
    return " ".join(INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())


def folded(text: str) -> str:
    """What is left when case, letter width, and spaces against dashes and underscores do not count."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", clean(text)).casefold()).strip() or text


def number(value: object, place: str, what: str) -> float:
    text = str(value).strip()
    if "," in text and DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    try:
        if math.isfinite(result := float(text)):
            return result
    except ValueError:
        pass
    found = "is missing" if value in (None, "") else f"is {value!r}"
    raise DatasetError(f"{place}: {what} {found}; give a number such as 1234.5")


def flag(value: object) -> bool | None:
    """None for a value that says neither yes nor no."""
    text = "" if value is None else str(value).strip().casefold()
    if text in FLAG_WORDS:
        return FLAG_WORDS[text]
    try:
        return {0.0: False, 1.0: True}.get(float(text.replace(",", ".")))
    except ValueError:
        return None


def hull(label: str, points: list[float], difficult: bool = False) -> Box:
    """The upright box around x, y, x, y, ..."""
    xs, ys = points[::2], points[1::2]
    return Box(label, min(xs), min(ys), max(xs), max(ys), difficult)


def from_inclusive(label: str, corners: list[float], difficult: bool = False) -> Box:
    """Corner pixels counted from 1, as in VOC: (1, 1, 8, 8) -> (0, 0, 8, 8)."""
    x1, y1, x2, y2, _ = hull(label, corners)[1:]
    if x1 == x2 or y1 == y2:  # a stray click, not an object one pixel wide
        return Box(label, x1, y1, x2, y2, difficult)
    # Many tools write 0 for the image's edge all the same.
    return Box(label, x1 - 1 if x1 else 0, y1 - 1 if y1 else 0, x2, y2, difficult)
