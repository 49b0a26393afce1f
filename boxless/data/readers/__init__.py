"""Readers of tables and dataset folders. Each converts its format's pixel origin, and states it."""

from pathlib import Path
from typing import Literal

from boxless.core.errors import DatasetError
from boxless.data.findings import Findings
from boxless.data.folders import UNREAD, is_image, list_files, unread_images
from boxless.data.listing import Entry, Listing
from boxless.data.readers.box_table import has_boxes, read_boxes
from boxless.data.readers.class_folders import class_folders, empty_class_folders
from boxless.data.readers.layouts import Layout, read_layout, recognise
from boxless.data.readers.table_images import find_table_images
from boxless.data.readers.tags import read_tags
from boxless.data.readers.voc import xml_layout
from boxless.data.sheets import TABLE_SUFFIXES, read_sheet

Wanted = Literal["tags", "boxes", "boxes or points"]
LAYOUTS = "VOC, DIOR, NWPU, HRSC2016, COCO, YOLO or DOTA"


def read_listing(source: Path, wanted: Wanted, findings: Findings) -> Listing:
    """One entry per image. A table read for its boxes alone keeps its names as written."""
    if source.is_dir():
        listing = _read_folder(source, wanted, findings)
    elif source.is_file():
        listing = _read_file(source, wanted, findings)
    else:
        raise DatasetError(f"{source}: no such file or folder")
    listing.entries = _merged(listing.entries, findings)
    return listing


def table_in(files: list[str], wanted: Wanted) -> str | None:
    """The table that speaks for a folder with no known layout."""
    stems = ("tags", "labels", "boxes") if wanted == "tags" else ("boxes", "annotations")
    by_name = {name.lower(): name for name in files if "/" not in name}
    names = (stem + suffix for stem in stems for suffix in TABLE_SUFFIXES if suffix != ".txt")
    return next((by_name[name] for name in names if name in by_name), None)


def _read_folder(root: Path, wanted: Wanted, findings: Findings) -> Listing:
    files = list_files(root)
    table = table_in(files, wanted)
    if layout := recognise(root, files):
        if table and wanted == "tags":
            findings.count("tables not read, since the boxes give the tags; to use one, name it", table)
        return read_layout(layout, root, files, findings)
    if table:
        return _read_file(root / table, wanted, findings)
    if wanted != "tags":
        raise DatasetError(f"{root}: no boxes found; give a table of boxes, or a {LAYOUTS} folder")
    empty = empty_class_folders(root, files)
    if listing := class_folders(root, files):
        for name in unread_images(files):
            findings.count(UNREAD, str(root / name))
        for folder in empty:
            findings.count("class folders left out, having no image", str(folder))
        return listing
    raise DatasetError(
        f"{root}: {sum(map(is_image, files))} images, and nothing that tags them; give a table with columns "
        f"image,tags, a folder with one subfolder per class, or a {LAYOUTS} folder"
        + (f". Two class folders must hold images, and {empty[0]} has none" if empty else "")
    )


def _read_file(path: Path, wanted: Wanted, findings: Findings) -> Listing:
    suffix = path.suffix.lower()
    if suffix in (".json", ".xml"):
        root, name = path.parent, path.name
        if (folder := root.resolve().name).lower() == "annotations":  # the images lie beside that folder
            root, name = root / "..", f"{folder}/{name}"
        layout = Layout("COCO" if suffix == ".json" else xml_layout(path) or "VOC", [name])
        images = [each for each in list_files(root) if is_image(each)] if wanted == "tags" else []
        return read_layout(layout, root, images, findings)
    if suffix not in TABLE_SUFFIXES:
        raise DatasetError(
            f"{path}: not a kind of file that is read; give a .csv, .tsv, .xlsx or .parquet table, "
            "a COCO .json, or a dataset's folder"
        )
    sheet = read_sheet(path, findings)
    if wanted == "tags" and not has_boxes(sheet):
        listing = Listing("tags table", path.parent, read_tags(sheet, findings), [path.name])
    else:
        entries = read_boxes(sheet, findings, points=wanted == "boxes or points")
        listing = Listing("table of boxes", path.parent, entries, [path.name])
    if wanted == "tags":
        find_table_images(listing, findings)
    return listing


def _merged(entries: list[Entry], findings: Findings) -> list[Entry]:
    merged: dict[str, Entry] = {}
    for entry in entries:
        first = merged.setdefault(entry.image or entry.name, entry)
        if first is entry:
            continue
        if first.tags is not None and entry.tags is not None:
            if bool(first.tags) != bool(entry.tags):
                findings.count("images with both an empty row and tags; the tags are kept", entry.place)
            first.tags += entry.tags
        if first.boxes is not None:
            first.boxes += entry.boxes or []
        for field in ("split", "group"):
            here, there = getattr(entry, field), getattr(first, field)
            if here and there and here != there:
                findings.problems.append(
                    f"{entry.place}: {entry.name} has {field} {here!r}, "
                    f"but {there!r} at {first.place}; keep one"
                )
            setattr(first, field, there or here)
    return list(merged.values())
