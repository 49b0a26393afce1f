"""Finding the files in a user's folders."""

import os
from collections.abc import Iterable
from pathlib import Path

from boxless.core.errors import DatasetError
from boxless.core.progress import say

PLAIN_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp"})
IMAGE_SUFFIXES = PLAIN_SUFFIXES | {".tif", ".tiff", ".jp2"}
STRAY = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir"})
UNREAD_SUFFIXES = frozenset({".webp", ".gif", ".heic", ".avif", ".img", ".ecw", ".sid", ".vrt", ".ntf"})
UNREAD = "images passed over for their format; convert them to GeoTIFF, PNG or JPEG"
# People write results beside their images, where the next command must not take them for data.
RESULT_MARK = "A result of boxless"  # in the first bytes of a picture, a class grid or a COCO file
EXPORT_MARK = ".boxless-export"  # a file in an exported dataset


def suffix_of(name: str) -> str:
    """Like `Path.suffix` in lower case, at a fraction of its cost over a whole dataset."""
    _, dot, suffix = name.rpartition("/")[2].rpartition(".")
    return dot + suffix.lower() if dot else ""


def is_image(name: str) -> bool:
    return suffix_of(name) in IMAGE_SUFFIXES


def unread_images(names: Iterable[str]) -> list[str]:
    return [name for name in names if suffix_of(name) in UNREAD_SUFFIXES]


def _is_result(path: str) -> bool:
    suffix = suffix_of(path)
    is_picture = suffix == ".jpg" and is_image(path[: -len(suffix)])  # such as a.tif.jpg
    if not (is_picture or suffix in (".json", ".tif", ".tiff")):
        return False
    try:
        with Path(path).open("rb", buffering=0) as file:
            return RESULT_MARK.encode() in file.read(4096)
    except OSError:
        return False  # reading it will say why


def list_files(folder: Path) -> list[str]:
    """Sorted paths from `folder`, following links; without stray files or what boxless wrote there."""
    names: list[str] = []

    def visit(here: Path, prefix: str, above: frozenset[Path]) -> None:
        if (real := here.resolve()) in above:  # a link back up
            return
        try:
            entries = list(os.scandir(here))
        except OSError as error:
            raise DatasetError(f"{here}: cannot list this folder ({error.strerror})") from error
        for entry in entries:
            if entry.name.startswith((".", "~$")) or entry.name.lower() in STRAY:
                continue
            if not entry.is_dir():
                if not _is_result(entry.path):
                    names.append(prefix + entry.name)
            elif not any(os.access(f"{entry.path}/{mark}", os.F_OK) for mark in ("dvc.yaml", EXPORT_MARK)):
                visit(here / entry.name, f"{prefix}{entry.name}/", above | {real})

    visit(folder, "", frozenset())
    return sorted(names)


def find_images(paths: Iterable[Path]) -> dict[str, Path]:
    """Name the given files, and the images under the given folders by their path from there.

    Where two would share a name, all are named from the folder that holds them all.
    """
    found: dict[Path, str] = {}
    problems = []
    for path in paths:
        if path.is_dir():
            files = list_files(path)
            inside = {path / name: name for name in files if is_image(name)}
            if unread := unread_images(files):
                say(f"note: {UNREAD}: {len(unread)} (first: {path / unread[0]})")
            if not inside:
                problems.append(f"{path}: no image here ({', '.join(sorted(IMAGE_SUFFIXES))})")
            found |= inside
        elif path.is_file():
            found.setdefault(path, path.name)
        else:
            problems.append(f"{path}: no such file or folder")
    if problems:
        raise DatasetError(problems)
    if len(set(found.values())) < len(found):
        full = {path: path.parent.resolve() / path.name for path in found}
        top = os.path.commonpath([path.parent for path in full.values()])
        found = {path: full[path].relative_to(top).as_posix() for path in found}
    return {name: path for path, name in found.items()}
