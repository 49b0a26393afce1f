"""Scenes in one folder per class."""

import posixpath
from pathlib import Path, PurePosixPath

from boxless.data.folders import STRAY, is_image
from boxless.data.listing import SPLIT_WORDS, Entry, Listing, clean


def class_folders(root: Path, files: list[str]) -> Listing | None:
    """None unless the images lie in two classes or more."""
    images = [name for name in files if is_image(name)]
    entries = [
        Entry(name, str(root / name), image=name, tags=[clean(folder.name)], split=split)
        for name, (folder, split) in _places(images).items()
    ]
    if len({tag for entry in entries for tag in entry.tags or ()}) < 2:
        return None
    return Listing("class folders", root, entries, [], images)


def empty_class_folders(root: Path, files: list[str]) -> list[Path]:
    """The folders with no image that lie beside the classes' folders, or beside the only one."""
    images = [name for name in files if is_image(name)]
    filled = {folder for name in images for folder in PurePosixPath(name).parents}
    classes = {folder for folder, _ in _places(images).values()}
    classes = classes or {PurePosixPath(name).parent for name in images if "/" in name}
    return sorted(
        root / parent / path.name
        for parent in {folder.parent for folder in classes}
        for path in (root / parent).iterdir()
        if path.is_dir() and parent / path.name not in filled
        if not (path.name.startswith(".") or path.name.lower() in STRAY or (path / "dvc.yaml").exists())
    )


def _places(images: list[str]) -> dict[str, tuple[PurePosixPath, str | None]]:
    """Each image's class folder and split: CLASS or SPLIT/CLASS, under any folders that all share."""
    folders = {name: name.split("/")[:-1] for name in images if "/" in name}
    depth = len(PurePosixPath(posixpath.commonpath([posixpath.dirname(n) for n in folders] or [""])).parts)
    tops = {parts[depth].lower() for parts in folders.values() if len(parts) > depth}
    # Other pictures may lie beside the splits. One such word alone may be a class, as `train` is.
    has_splits = tops <= SPLIT_WORDS.keys() or len(tops & SPLIT_WORDS.keys()) > 1
    end = depth + has_splits + 1
    return {
        name: (PurePosixPath(*parts[:end]), SPLIT_WORDS[parts[depth].lower()] if has_splits else None)
        for name, parts in folders.items()
        if len(parts) >= end and (not has_splits or parts[depth].lower() in SPLIT_WORDS)
    }
