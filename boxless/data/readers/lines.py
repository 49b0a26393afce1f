"""One text file per image, one object to a line: NWPU VHR-10 v1, DOTA and YOLO.

Origins: NWPU counts pixels from 1 and includes both corners. DOTA gives pixel edges from 0.
YOLO gives shares of the image's sides, from its top-left edge.
"""

import re
from collections.abc import Callable
from pathlib import Path

import yaml

from boxless.core.errors import DatasetError
from boxless.data.findings import Findings
from boxless.data.listing import Box, Entry, clean, from_inclusive, hull, number, read_text

NWPU_CLASSES = (
    *("airplane", "ship", "storage_tank", "baseball_diamond", "tennis_court", "basketball_court"),
    *("ground_track_field", "harbor", "bridge", "vehicle"),
)
YOLO_NAME_LISTS = ("classes.txt", "obj.names", "classes.names")
LineReader = Callable[[str, str], Box | None]  # a line and its place -> its object


def read_lines(parse: LineReader, path: Path, entry: Entry, findings: Findings) -> None:
    entry.boxes = []
    for index, line in enumerate(read_text(path).splitlines(), 1):
        try:
            if line.strip() and (box := parse(line, f"{path}:{index}")):
                entry.boxes.append(box)
        except DatasetError as error:
            findings.problems += error.problems


def nwpu_box(line: str, place: str) -> Box:
    fields = re.sub(r"[(),]", " ", line).split()
    if len(fields) != 5 or not fields[4].isdecimal() or not 1 <= int(fields[4]) <= len(NWPU_CLASSES):
        raise DatasetError(
            f"{place}: {line.strip()!r}; write (x1,y1),(x2,y2),class with a class from 1 to 10"
        )
    corners = [number(field, place, "a coordinate") for field in fields[:4]]
    return from_inclusive(NWPU_CLASSES[int(fields[4]) - 1], corners)


def dota_box(line: str, place: str) -> Box | None:
    if re.match(r"\s*[A-Za-z ]+:", line):  # imagesource:, gsd:, acquisition dates:
        return None
    fields = line.split()
    if len(fields) < 9:
        raise DatasetError(f"{place}: {line.strip()!r}; write four x y corners, the class, and 0 or 1")
    difficult = len(fields) > 9 and fields[-1].isdecimal() and fields.pop() != "0"
    corners = [number(field, place, "a coordinate") for field in fields[:8]]
    return hull(clean(" ".join(fields[8:])), corners, difficult)


def yolo_box(classes: dict[int, str] | None, line: str, place: str) -> Box:
    """A centre and a size (a score may follow), or a polygon. Without `classes` the ids are the names."""
    index, *values = (number(field, place, "a value") for field in line.split())
    if len(values) in (4, 5):
        x, y, width, height = values[:4]
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    elif len(values) < 6 or len(values) % 2:
        raise DatasetError(f"{place}: {line.strip()!r}; write class x_centre y_centre width height")
    if max(values) > 2:
        raise DatasetError(f"{place}: these look like pixels; YOLO takes shares of the image, from 0 to 1")
    if not index.is_integer() or index < 0 or (classes is not None and index not in classes):
        raise DatasetError(f"{place}: class {index:g} is not among the class names; add it there")
    return hull(str(int(index)) if classes is None else classes[int(index)], values)


def yolo_classes(root: Path, files: list[str]) -> tuple[dict[int, str] | None, list[str]]:
    """The class names from a YAML file's `names` or a list of lines, and the file that gave them."""
    for name in files:
        if name.lower().endswith((".yaml", ".yml")) and "/" not in name:
            try:
                settings = yaml.load(read_text(root / name), yaml.BaseLoader)  # all text: a class may be `no`
                names = settings.get("names") if isinstance(settings, dict) else None
                if isinstance(names, list | dict):
                    pairs = names.items() if isinstance(names, dict) else enumerate(names)
                    return {int(index): clean(str(label)) for index, label in pairs}, [name]
            except (yaml.YAMLError, ValueError) as error:
                raise DatasetError(f"{root / name}: cannot read its `names` ({error}); mend it") from error
    for name in files:
        if name.rpartition("/")[2].lower() in YOLO_NAME_LISTS:
            return dict(enumerate(map(clean, read_text(root / name).strip().splitlines()))), [name]
    return None, []
