"""Annotated boxes, for scoring; and anchors, the few boxes or points that are given to training."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from boxless.core.errors import DatasetError
from boxless.data.datasets import read_headers
from boxless.data.findings import Findings
from boxless.data.headers import Header
from boxless.data.listing import Box, Entry, Listing, Size
from boxless.data.names import match_export, match_names
from boxless.data.readers import read_listing
from boxless.data.repairs import repaired_boxes, spellings
from boxless.data.samples import Dataset
from boxless.data.tables import TRUTH

EXPORTED = ("COCO", "YOLO", "VOC")  # the layouts that `boxless export` writes


@dataclass(frozen=True)
class Truth:
    table: pa.Table  # TRUTH
    splits: dict[str, str]  # of the images for which the data declares one
    notes: list[str]


def read_truth(path: Path, sizes: Mapping[str, Size] | None = None, classes: Iterable[str] = ()) -> Truth:
    """With `sizes`, the boxes of those images under their names. Labels take the spelling of `classes`."""
    findings = Findings()
    return _truth(read_listing(path, "boxes", findings), sizes, classes, findings)


def _truth(
    listing: Listing, sizes: Mapping[str, Size] | None, classes: Iterable[str], findings: Findings
) -> Truth:
    if sizes is None:
        entries = {entry.image or entry.name: entry for entry in listing.entries}
        sizes = _sizes_on_disk(listing)
    else:
        entries, unknown = _matched(listing, sizes)
        for entry in unknown:
            findings.count("annotated images that are not in the data, left out", entry.place)
    boxes = {name: repaired_boxes(entry, sizes.get(name), findings) for name, entry in entries.items()}
    table = truth_table(_respelled(boxes, classes, findings))
    findings.stop_on_problems()
    if not entries:
        raise DatasetError(
            f"{listing.source}: annotates none of the images; check that the image names agree"
        )
    return Truth(table, {name: entry.split for name, entry in entries.items() if entry.split}, findings.notes)


def read_scoring_truth(data: Listing, boxes: Path | None, sizes: Mapping[str, Size]) -> Truth:
    """A project's truth: that of `boxes`, or else the data's own, or else none."""
    tagged = data.entries
    if boxes is None and all(entry.boxes is None for entry in tagged):
        return Truth(TRUTH.empty_table(), {}, [])
    tags = [tag for entry in tagged for tag in entry.tags or (box.label for box in entry.boxes or ())]
    classes = spellings(tags, Findings()).values()
    truth = read_truth(boxes, sizes, classes) if boxes else _truth(data, sizes, classes, Findings())
    # A table of boxes has no row for an image with nothing in it, yet false alarms there must count.
    annotated = set(truth.table["image"].to_pylist())
    empty = [entry.image for entry in tagged if not (entry.tags or entry.boxes) and entry.image in sizes]
    negatives = truth_table({name: [] for name in empty if name and name not in annotated})
    return replace(truth, table=pa.concat_tables([truth.table, negatives]).sort_by("image"))


def read_anchors(path: Path, dataset: Dataset) -> Truth:
    """Those on training images. A point has x1 = x2 and y1 = y2."""
    findings = Findings()
    sizes, classes = dataset.sizes, dataset.classes
    entries, unknown = _matched(read_listing(path, "boxes or points", findings), sizes)
    for entry in unknown:
        findings.problems.append(f"{entry.place}: {entry.name!r} is not in the data; correct or remove it")
    boxes = {
        name: repaired_boxes(entry, sizes[name], findings, points=True) for name, entry in entries.items()
    }
    boxes = _respelled(boxes, classes, findings)
    kept = {}
    for sample in (sample for sample in dataset.samples if boxes.get(sample.name)):
        place, labels = entries[sample.name].place, {box.label for box in boxes[sample.name]}
        for label in sorted(labels - set(classes)):
            findings.problems.append(f"{place}: unknown class {label!r}; use one of {', '.join(classes)}")
        if sample.split != "train":
            findings.count("held-out images whose anchors are left out", place)
            continue
        for label in sorted(labels & set(classes) - set(sample.tags)):
            findings.problems.append(
                f"{place}: an anchor says {label!r}, but {sample.name} lacks that tag; "
                "add the tag or remove the anchor"
            )
        if any(box.difficult for box in boxes[sample.name]):
            findings.count("images whose crowds or difficult objects are left out of the anchors", place)
        if plain := [box for box in boxes[sample.name] if not box.difficult]:
            kept[sample.name] = plain
    findings.stop_on_problems()
    if not kept:
        raise DatasetError(f"{path}: no box or point on a training image; add some, or unset data.anchors")
    return Truth(truth_table(kept), {}, findings.notes)


def truth_table(boxes: Mapping[str, list[Box]]) -> pa.Table:
    nothing: list[tuple[object, ...]] = [(None,) * len(Box._fields)]
    rows = [(name, *box) for name in sorted(boxes) for box in boxes[name] or nothing]
    return pa.table(list(zip(*rows, strict=True)), schema=TRUTH) if rows else TRUTH.empty_table()


def _matched(listing: Listing, known: Mapping[str, Size]) -> tuple[dict[str, Entry], list[Entry]]:
    """The entries under the known names, and those that have none."""
    entries = {entry.image or entry.name: entry for entry in listing.entries}
    exported = match_export(list(entries), sorted(known)) if listing.layout in EXPORTED else None
    names = exported or match_names(entries, known, str(listing.source))
    return {names[name]: entries[name] for name in names}, [entries[n] for n in entries if n not in names]


def _sizes_on_disk(listing: Listing) -> dict[str, Size]:
    names = [entry.image for entry in listing.entries if entry.image and entry.boxes]
    headers = zip(names, read_headers([listing.root / name for name in names]), strict=True)
    return {name: (header.width, header.height) for name, header in headers if isinstance(header, Header)}


def _respelled(
    boxes: dict[str, list[Box]], classes: Iterable[str], findings: Findings
) -> dict[str, list[Box]]:
    spelled = spellings((box.label for each in boxes.values() for box in each), findings, classes)
    return {name: [Box(spelled[box.label], *box[1:]) for box in each] for name, each in boxes.items()}
