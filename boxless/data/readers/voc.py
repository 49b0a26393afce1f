"""One XML file per image: Pascal VOC (with NWPU v2 and DIOR) and HRSC2016.

Origins: VOC counts pixels from 1 and includes both corners. HRSC2016 gives pixel edges from 0.
"""

import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml import ElementTree as GuardedTree

from boxless.core.errors import DatasetError
from boxless.data.findings import Findings
from boxless.data.listing import Box, Entry, Size, clean, flag, from_inclusive, hull, number

VOC_START = re.compile(rb"<(\w+:)?annotation[\s>/]", re.IGNORECASE)
CORNERS = ("xmin", "ymin", "xmax", "ymax")
TURNED_CORNERS = [
    f"{axis}_{side}_{end}" for side in ("left", "right") for end in ("top", "bottom") for axis in "xy"
]


def xml_layout(path: Path) -> str | None:
    """`VOC` or `HRSC2016`; None for other XML, such as a satellite product's metadata."""
    try:
        with path.open("rb") as file:
            start = file.read(4096).replace(b"\0", b"")
    except OSError:
        return None
    return "HRSC2016" if b"<HRSC_Image" in start else "VOC" if VOC_START.search(start) else None


def read_voc(path: Path, entry: Entry, findings: Findings) -> None:
    root = _parse(path, "annotation")
    entry.size = _size(root, "size/width", "size/height")
    entry.other_name = (root.findtext("filename") or "").strip() or None
    entry.boxes = []
    for index, item in enumerate(root.iter("object"), 1):
        with findings.collecting():
            entry.boxes.append(_voc_box(item, f"{path}: object {index}"))


def _voc_box(item: Element, place: str) -> Box:
    label = clean(item.findtext("name") or "")
    if not label:
        raise DatasetError(f"{place}: no <name>; give its class")
    for tag, fields in (("bndbox", CORNERS), ("robndbox", TURNED_CORNERS)):
        if (box := item.find(tag)) is not None:
            corners = [number(box.findtext(field), place, f"<{field}>") for field in fields]
            return from_inclusive(label, corners, bool(flag(item.findtext("difficult"))))
    raise DatasetError(f"{place}: no <bndbox>; give its box or remove the object")


def read_hrsc(path: Path, entry: Entry, findings: Findings) -> None:
    """Every class id becomes `ship`, the level at which the dataset is usually scored."""
    root = _parse(path, "hrsc_image")
    entry.size = _size(root, "img_sizewidth", "img_sizeheight")
    entry.boxes = []
    for index, item in enumerate(root.iter("hrsc_object"), 1):
        with findings.collecting():
            place = f"{path}: object {index}"
            corners = [number(item.findtext(f"box_{field}"), place, f"<box_{field}>") for field in CORNERS]
            entry.boxes.append(hull("ship", corners, bool(flag(item.findtext("difficult")))))


def _parse(path: Path, top: str) -> Element:
    try:
        data = path.read_bytes().lstrip()
        # Entities need a `<!` declaration, and only the slower parser refuses them. Zeros mean UTF-16.
        parser = GuardedTree if b"<!" in data or b"\0" in data else ElementTree
        root: Element = parser.fromstring(data)
    except DefusedXmlException as error:
        raise DatasetError(f"{path}: declares XML entities, which are not expanded; remove them") from error
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DatasetError(f"{path}: malformed XML ({error}); mend it, and save it as UTF-8") from error
    except OSError as error:
        raise DatasetError(f"{path}: cannot be read ({error.strerror})") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()  # without its namespace
    if root.tag != top:
        raise DatasetError(f"{path}: starts with <{root.tag}>, not <{top}>; move it out of the annotations")
    return root


def _size(root: Element, *fields: str) -> Size | None:
    try:
        width, height = (int(float(root.findtext(field) or "")) for field in fields)
    except ValueError, OverflowError:
        return None
    return width, height
