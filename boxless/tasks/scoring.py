"""`boxless evaluate`: any detector's results against a dataset's boxes, or a project's."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boxless.core.errors import BoxlessError
from boxless.core.progress import say
from boxless.data.names import match_names
from boxless.data.results import read_detections
from boxless.data.tables import TAGS, TRUTH, boxes_of, read_table
from boxless.data.truth import Truth, read_truth
from boxless.metrics.detection import average_precisions, corloc, of_images, summarise


def score_detections(path: Path, truth_path: Path, split: str | None = None) -> dict[str, Any]:
    """Figures as in metrics.json. Without `split`, the splits that the detections reach into are scored."""
    detections = read_detections(path)
    _check_numbers(detections, path)
    labels = pc.unique(detections["label"]).to_pylist()
    truth = _read(truth_path, labels)
    annotated = pc.unique(truth.table["image"]).to_pylist()
    detections = _renamed(detections, annotated, path, truth_path)
    searched = set(pc.unique(detections["image"]).to_pylist())

    split_of = {image: truth.splits.get(image, "unsplit") for image in annotated}
    splits = _chosen_splits(split, split_of, searched, truth_path)
    images = [image for image in annotated if split_of[image] in splits]
    if searched and searched.isdisjoint(images):
        raise BoxlessError(f"{path}: no detection is on a {split} image; choose another --split, or none")
    objects = of_images(truth.table, images)
    figures = average_precisions(detections, objects)
    classes = list(figures["map_voc07"])
    if not classes:
        raise BoxlessError(
            f"{truth_path}: the images to be scored have no annotated object; give other --truth"
        )
    _check_labels(labels, pc.unique(truth.table["label"]).drop_null().to_pylist(), path)
    if "train" in splits:
        trained = [image for image in images if split_of[image] == "train"]
        figures["corloc"] = corloc(detections, of_images(objects, trained))
    if unsearched := set(objects.drop_null()["image"].to_pylist()) - searched:
        say(f"note: {_some(unsearched)} with boxes but no detection count as missed")
    return {"split": "+".join(splits) if truth.splits else "all", "images": len(images), **summarise(figures)}


def _read(path: Path, labels: list[str]) -> Truth:
    artifacts = path / "artifacts"
    if (artifacts / "truth.parquet").is_file():
        tags = read_table(artifacts / "tags.parquet", TAGS).to_pydict()
        splits = dict(zip(tags["image"], tags["split"], strict=True))
        truth = Truth(read_table(artifacts / "truth.parquet", TRUTH), splits, [])
    else:
        truth = read_truth(path, classes=labels)
    if not len(truth.table):
        raise BoxlessError(f"{path}: no annotated boxes here; give a box table or a dataset that has them")
    for note in truth.notes:
        say(f"note: {note}")
    return truth


def _check_numbers(detections: pa.Table, path: Path) -> None:
    boxes = boxes_of(detections)
    good = np.isfinite(boxes).all(axis=1) & np.isfinite(detections["score"].to_numpy())
    good &= (boxes[:, 2:] >= boxes[:, :2]).all(axis=1)
    for column in ("image", "label"):
        good &= np.array(pc.not_equal(detections[column], "").fill_null(False), bool)
    if len(bad := np.flatnonzero(~good)):
        raise BoxlessError(
            f"{path}: {len(bad)} unusable detection(s), first number {bad[0] + 1}; each needs an image, "
            "a label, a score and the corners of a box, with x1 <= x2 and y1 <= y2"
        )


def _renamed(detections: pa.Table, annotated: list[str], path: Path, truth_path: Path) -> pa.Table:
    """The detections on annotated images, under the names that those have in the truth."""
    found = pc.unique(detections["image"]).to_pylist()
    names = match_names(found, annotated, str(path))
    if found and not names:
        raise BoxlessError(
            f"{path}: none of its images (such as {found[0]!r}) is annotated in {truth_path} "
            f"(which has {annotated[0]!r}); check that both describe the same images"
        )
    if unknown := set(found) - names.keys():
        say(f"note: {_some(unknown)} not in {truth_path} are left out; false alarms there do not count")
    kept = of_images(detections, names)
    places = pc.index_in(kept["image"], pa.array(list(names), pa.string()))
    return kept.set_column(0, "image", pa.array(list(names.values()), pa.string()).take(places))


def _chosen_splits(split: str | None, split_of: dict[str, str], searched: set[str], path: Path) -> list[str]:
    declared = sorted(set(split_of.values()))
    if split is None:
        return sorted({split_of[image] for image in searched}) or declared
    split = "train" if split == "trainval" and "val" not in declared else split
    wanted = ["train", "val"] if split == "trainval" else [split]
    if not set(wanted) <= set(declared):
        remedy = (
            "leave out --split, or give the project folder as --truth to use its split"
            if declared == ["unsplit"]
            else f"choose from {', '.join(declared)}"
        )
        raise BoxlessError(f"{path}: no annotated image is in the split {split!r}; {remedy}")
    return wanted


def _check_labels(labels: list[str], classes: list[str], path: Path) -> None:
    unknown = sorted(set(labels) - set(classes))
    if labels and len(unknown) == len(labels):
        raise BoxlessError(
            f"{path}: none of its labels ({', '.join(unknown[:5])}) is an annotated class; "
            f"use these names: {', '.join(sorted(classes))}"
        )
    if unknown:
        say(f"note: labels that are never annotated are left out: {', '.join(unknown)}")


def _some(images: set[str]) -> str:
    return f"{len(images)} image(s), such as {min(images)!r},"
