"""Tables of boxes or points, one to a row. Origin: pixel edges from 0, as boxless writes them."""

from boxless.core.errors import DatasetError
from boxless.data.findings import Findings
from boxless.data.listing import Box, Entry, clean, flag, hull, number
from boxless.data.sheets import LABEL, Sheet

CORNERS = (("x1", "xmin", "x min", "left"), ("y1", "ymin", "y min", "top"))
CORNERS_END = (("x2", "xmax", "x max", "right"), ("y2", "ymax", "y max", "bottom"))


def _columns(sheet: Sheet, *choices: tuple[str, ...]) -> list[int]:
    found = [sheet.column(*names) for names in choices]
    return [] if None in found else [column for column in found if column is not None]


def has_boxes(sheet: Sheet) -> bool:
    """Beside a `tags` column, or with no label at all, corners are those of the tile on the ground."""
    is_labelled = sheet.column(*LABEL) is not None and sheet.column("tags") is None
    return is_labelled and bool(_columns(sheet, *CORNERS, *CORNERS_END))


def read_boxes(sheet: Sheet, findings: Findings, points: bool) -> list[Entry]:
    """A row with an image and nothing else says that the image shows no object."""
    corners = _columns(sheet, *CORNERS, *CORNERS_END)
    # x, y beside a width could be a corner or a centre, so that form is not guessed at.
    point = _columns(sheet, ("x",), ("y",)) if points and sheet.column("w", "width") is None else []
    label, difficult = sheet.column(*LABEL), sheet.column("difficult")
    if label is None or not (corners or point):
        wanted = "image, label, x1, y1, x2, y2" + (" (or x, y for points)" if points else "")
        raise DatasetError(f"{sheet.path}: has columns {', '.join(sheet.header)}; boxes need {wanted}")
    entries = []
    for entry, cells in sheet.entries(findings):
        entry.boxes = []
        entries.append(entry)
        filled = [column for column in corners if cells[column]]
        columns = corners if filled else point or corners
        if points and filled == corners[:2] != []:
            columns = filled
        if not cells[label] and not any(cells[column] for column in columns):
            continue
        with findings.collecting():
            if not cells[label]:
                raise DatasetError(f"{entry.place}: a box with no label; name its class")
            values = [number(cells[column], entry.place, sheet.header[column]) for column in columns]
            is_difficult = difficult is not None and bool(flag(cells[difficult]))
            entry.boxes.append(hull(clean(cells[label]), values, is_difficult))
    _refuse_fractions(sheet, [box for entry in entries for box in entry.boxes or ()])
    return entries


def _refuse_fractions(sheet: Sheet, boxes: list[Box]) -> None:
    if boxes and all(box.x2 <= 1 and box.y2 <= 1 for box in boxes):
        raise DatasetError(f"{sheet.path}: no coordinate is over 1; give pixels, not shares of the image")
