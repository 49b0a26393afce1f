"""COCO JSON. Origin: `bbox` is x, y, width, height in pixel edges from 0. A crowd counts as difficult."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from boxless.core.errors import DatasetError
from boxless.data.findings import Findings
from boxless.data.listing import Box, Entry, clean, flag, hull, number

KEYS = (b'"images"', b'"annotations"', b'"categories"')
PEEK = 65536


def looks_like_coco(path: Path) -> bool:
    if path.name.startswith(("captions_", "person_keypoints_", "image_info_")):
        return False
    try:
        with path.open("rb") as file:
            start = file.read(PEEK).replace(b"\0", b"")
    except OSError:
        return False
    return any(key in start for key in KEYS) and (b'"file_name"' in start or b'"image_id"' in start)


def read_coco(path: Path, findings: Findings) -> list[Entry]:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DatasetError(f"{path}: malformed JSON ({error}); mend it, and save it as UTF-8") from error
    except OSError as error:
        raise DatasetError(f"{path}: cannot be read ({error.strerror})") from error
    classes = {
        key: clean(str(item["name"]))
        for key, item, _ in _by_id(document, "categories", "name", path, findings)
    }
    entries = {}
    for key, item, place in _by_id(document, "images", "file_name", path, findings):
        entries[key] = entry = Entry(str(item["file_name"]).strip(), place, boxes=[])
        with suppress(DatasetError):
            width, height = (int(number(item.get(side), place, side)) for side in ("width", "height"))
            entry.size = width, height
    for item, place in _items(document, "annotations", path):
        image, label = entries.get(_key(item.get("image_id"))), classes.get(_key(item.get("category_id")))
        with findings.collecting():
            if image is None or image.boxes is None or label is None:
                field, among = ("category_id", "categories") if image else ("image_id", "images")
                raise DatasetError(f"{place}: {field} {item.get(field)!r} is not in `{among}`; add it there")
            image.boxes.append(_box(item, label, place))
    return list(entries.values())


def _key(value: object) -> str:
    """Tools write one id as 7, 7.0 and "7"."""
    return str(value).strip().removesuffix(".0")


def _items(document: object, name: str, path: Path) -> Iterator[tuple[dict[str, Any], str]]:
    items = document.get(name) if isinstance(document, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise DatasetError(
            f"{path}: no list of `{name}`; a COCO file lists `images`, `annotations` and `categories`"
        )
    return ((item, f"{path}: {name}[{index}]") for index, item in enumerate(items))


def _by_id(
    document: object, name: str, field: str, path: Path, findings: Findings
) -> Iterator[tuple[str, dict[str, Any], str]]:
    seen: dict[str, object] = {}
    for item, place in _items(document, name, path):
        key = _key(item.get("id"))
        if item.get("id") is None or item.get(field) in (None, ""):
            findings.problems.append(f"{place}: needs an `id` and a `{field}`")
        elif seen.setdefault(key, item[field]) != item[field]:
            findings.problems.append(f"{place}: id {key} is also that of {seen[key]!r}; give each its own")
        else:
            yield key, item, place


def _box(item: dict[str, Any], label: str, place: str) -> Box:
    bbox, outline = item.get("bbox"), item.get("segmentation")
    difficult = any(flag(item.get(field)) for field in ("iscrowd", "ignore", "difficult"))
    if isinstance(bbox, list) and len(bbox) == 4:
        x, y, width, height = (number(value, place, "a bbox value") for value in bbox)
        return hull(label, [x, y, x + width, y + height], difficult)
    if not bbox and isinstance(outline, list) and all(isinstance(ring, list) for ring in outline):
        points = [number(value, place, "a segmentation value") for ring in outline for value in ring]
        if len(points) >= 4:
            return hull(label, points, difficult)
    raise DatasetError(f"{place}: bbox is {bbox!r}; give [x, y, width, height]")
