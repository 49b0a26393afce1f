"""The flaws that published datasets have, repaired and counted."""

from collections import Counter
from collections.abc import Iterable

from boxless.data.findings import Findings
from boxless.data.listing import Box, Entry, Size, folded

ROUNDING = 0.5  # a box may pass the edge by this many pixels without being counted


def repaired_boxes(entry: Entry, size: Size | None, findings: Findings, points: bool = False) -> list[Box]:
    """The entry's boxes in pixels, inside an image of `size`, each once. The true size beats the stated."""
    if size and entry.size and size != entry.size:
        findings.count("annotations whose stated size differs from the image's, which is used", entry.place)
    known = size or (entry.size if entry.size and min(entry.size) > 0 else None)
    width, height = known or (float("inf"), float("inf"))
    if entry.in_fractions and entry.boxes and not known:
        findings.problems.append(
            f"{entry.place}: YOLO boxes need their image for its size; add it to images/"
        )
        return []
    kept: dict[tuple[object, ...], Box] = {}
    for label, x1, y1, x2, y2, difficult in entry.boxes or ():
        if entry.in_fractions:
            x1, y1, x2, y2 = x1 * width, y1 * height, x2 * width, y2 * height
        box = Box(label, max(x1, 0), max(y1, 0), min(x2, width), min(y2, height), difficult)
        is_point = points and (x1, y1) == (x2, y2) == box[1:3] == box[3:5]
        if (x1 == x2 or y1 == y2) and not (points and (x1, y1) == (x2, y2)):
            findings.count("boxes with no area, skipped", entry.place)
        elif (box.x1 >= box.x2 or box.y1 >= box.y2) and not is_point:
            findings.count("boxes wholly off their image, skipped", entry.place)
        elif kept.setdefault(box[:5], box) is not box:
            findings.count("duplicate boxes, skipped", entry.place)
        elif max(-x1, -y1, x2 - width, y2 - height) > ROUNDING:
            findings.count("boxes partly off their image, clipped", entry.place)
    return list(kept.values())


def spellings(labels: Iterable[str], findings: Findings, classes: Iterable[str] = ()) -> dict[str, str]:
    """`Storage tank` and `storage_tank` are one class: the one in `classes`, or else the commoner."""
    counts = Counter(labels)
    chosen = {folded(name): name for name in classes}
    for label in sorted(counts, key=lambda label: (-counts[label], label != label.lower(), label)):
        if (name := chosen.setdefault(folded(label), label)) != label:
            findings.count("spellings merged into one class", f"{label!r} into {name!r}")
    return {label: chosen[folded(label)] for label in counts}
