"""Dataset folders, recognised by what they hold."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from boxless.data.findings import Findings
from boxless.data.folders import is_image, suffix_of
from boxless.data.listing import Entry, Listing
from boxless.data.names import NameIndex, ambiguous, split_in
from boxless.data.readers import coco, lines, voc
from boxless.data.readers.declared_splits import declare_splits, is_split_list

# Folders of pictures that are named like the images but are not the images.
MASKS = re.compile(r"(^|/)(segmentation\w*|landmask|masks?)/", re.IGNORECASE)
YOLO_LINE = re.compile(rb"\s*\d+(\.0*)?(\s+[-+.\deE]+){4}")
DOTA_LINE = re.compile(rb"imagesource:|gsd:|\s*([-.\d]+\s+){8}[^\d\s]")
NOT_LABELS = (*lines.YOLO_NAME_LISTS, "readme.txt", "license.txt")
PEEKED_FILES = 50


@dataclass(frozen=True)
class Layout:
    name: str
    annotations: list[str]


def recognise(root: Path, files: list[str]) -> Layout | None:
    """The layout of a dataset with boxes, from the names and first bytes of a few files."""
    by_suffix: dict[str, list[str]] = {".xml": [], ".txt": [], ".json": []}
    for name in files:
        by_suffix.get(suffix_of(name), []).append(name)
    xml = [name for name in by_suffix[".xml"] if not name.lower().endswith(".aux.xml")]
    xml = [name for name in xml if "oriented" not in name.lower()] or xml  # DIOR has both kinds
    if layout := _commonest(root, xml, voc.xml_layout):
        return layout
    jsons = sorted(by_suffix[".json"], key=lambda name: name.count("/"))[:PEEKED_FILES]
    if found := [name for name in jsons if coco.looks_like_coco(root / name)]:
        return Layout("COCO", found)
    texts = [
        name for name in by_suffix[".txt"] if not is_split_list(name) and "imagesets/" not in name.lower()
    ]
    return _commonest(root, [name for name in texts if not name.lower().endswith(NOT_LABELS)], _text_layout)


def _commonest(root: Path, names: list[str], layout_of: Callable[[Path], str | None]) -> Layout | None:
    """Every file beside an annotation is taken for one, so that a damaged file is reported."""
    folders: dict[str, list[str]] = {}
    for name in names:
        folders.setdefault(name.rpartition("/")[0], []).append(name)
    found: dict[str, list[str]] = {}
    for inside in folders.values():
        peeked = inside[:: -(-len(inside) // PEEKED_FILES)]
        if layout := next(filter(None, (layout_of(root / name) for name in peeked)), None):
            found.setdefault(layout, []).extend(inside)
    return max(
        (Layout(*item) for item in found.items()), key=lambda each: len(each.annotations), default=None
    )


def _text_layout(path: Path) -> str | None:
    folder = path.parent.name.lower()
    if folder.replace("_", " ") == "ground truth":
        return "NWPU v1"
    if folder.startswith("labeltxt"):
        return "DOTA"
    try:
        with path.open("rb") as file:
            start = file.read(256).removeprefix(BOM_UTF8)
    except OSError:
        return None
    if DOTA_LINE.match(start):
        return "DOTA"
    return "YOLO" if YOLO_LINE.match(start) or "labels" in (folder, path.parent.parent.name) else None


def read_layout(layout: Layout, root: Path, files: list[str], findings: Findings) -> Listing:
    annotations = layout.annotations
    if layout.name == "HRSC2016":  # its archive repeats FullDataSet under Train and Test
        copied = {name for name in files if "fulldataset/" in name.lower()}
        if not copied.issuperset(annotations):
            files = [name for name in files if name not in copied]
            annotations = [name for name in annotations if name not in copied]
    images = [name for name in files if is_image(name) and not MASKS.search(name)]
    listing = Listing(layout.name, root, [], list(annotations), images)
    if layout.name == "COCO":
        for name in annotations:
            with findings.collecting():
                listing.entries += _coco_entries(root, name, findings)
    else:
        read = _file_reader(listing, files, findings)
        for name in annotations:
            entry = Entry(name.rpartition(".")[0], str(root / name), in_fractions=layout.name == "YOLO")
            listing.entries.append(entry)
            with findings.collecting():
                read(root / name, entry, findings)
    # NWPU v1's negative images have no annotation, and reuse the numbers of the positive ones.
    negatives = {name for name in images if layout.name == "NWPU v1" and "negative" in name.lower()}
    _find_images(listing, negatives, findings)
    listing.entries += [Entry(name, str(root / name), image=name, boxes=[]) for name in sorted(negatives)]
    declare_splits(listing, files, negatives, findings)
    return listing


def _coco_entries(root: Path, name: str, findings: Findings) -> list[Entry]:
    entries = coco.read_coco(root / name, findings)
    for entry in entries:
        entry.split = split_in(name)
    return entries


def _file_reader(
    listing: Listing, files: list[str], findings: Findings
) -> Callable[[Path, Entry, Findings], None]:
    if listing.layout == "YOLO":
        classes, read = lines.yolo_classes(listing.root, files)
        listing.files += read
        if classes is None:
            findings.count("classes named by their ids; add a classes.txt to name them", str(listing.root))
        return partial(lines.read_lines, partial(lines.yolo_box, classes))
    if listing.layout in ("NWPU v1", "DOTA"):
        return partial(lines.read_lines, lines.dota_box if listing.layout == "DOTA" else lines.nwpu_box)
    return voc.read_voc if listing.layout == "VOC" else voc.read_hrsc


def _find_images(listing: Listing, negatives: set[str], findings: Findings) -> None:
    index = NameIndex(name for name in listing.images if name not in negatives)
    owners: dict[str, Entry] = {}
    for entry in listing.entries:
        # With a suffix added, the stem of a.tif.txt keeps its `.tif` and finds a.tif.png.
        names = (entry.name, f"{entry.name}.png", entry.other_name or "")
        found = next(filter(None, (index.find(name, loose=True) for name in names)), [])
        if len(found) > 1 and entry.other_name:
            found = NameIndex(found).find(entry.other_name, loose=True) or found
        if len(found) > 1 and entry.split:
            found = [name for name in found if split_in(name.rpartition("/")[0]) == entry.split] or found
        entry.image = found[0] if found else None
        if len(found) > 1:
            findings.problems.append(ambiguous(entry.place, entry.name, found))
        elif found and (owner := owners.setdefault(found[0], entry)).name != entry.name:
            findings.problems.append(f"{entry.place} and {owner.place} both annotate {found[0]}; keep one")
