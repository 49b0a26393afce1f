"""Traits of a valid dataset that will hurt training or scoring, each with its remedy."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pyarrow as pa

from boxless.data.samples import Dataset
from boxless.data.tables import boxes_of

FEW_IMAGES = 20
GSD_SPREAD = 3  # ground scales further apart than this make one class look like two
SMALL_OBJECT = 20  # pixels


def find_risks(dataset: Dataset, truth: pa.Table) -> list[str]:
    shown: dict[str, set[str]] = {tag: set() for sample in dataset.samples for tag in sample.tags}
    train = [sample for sample in dataset.samples if sample.split == "train"]
    for sample in train:
        for tag in sample.tags:
            shown[tag].add(sample.name)
    shown = dict(sorted(shown.items()))
    return [
        *_rare(dataset, shown),
        *_inseparable(shown, len(train)),
        *_identical(dataset),
        *_parted_groups(dataset),
        *_mixed_scales(dataset),
        *(_truth_gaps(dataset, truth) if len(truth) else ()),
    ]


def _rare(dataset: Dataset, shown: dict[str, set[str]]) -> Iterator[str]:
    scored = {
        tag for sample in dataset.samples if sample.split == dataset.scored_split for tag in sample.tags
    }
    for tag, images in shown.items():
        if not images:
            yield f"{tag!r} has no training image and cannot be learnt; move some of its images to train"
        elif len(images) < FEW_IMAGES:
            likelier = [other for other in shown if len(shown[other]) > 3 * len(images)]
            meant = "".join(
                f", or correct it if it means {m!r}" for m in difflib.get_close_matches(tag, likelier, 1, 0.8)
            )
            yield f"{tag!r} has only {len(images)} training image(s); tag at least {FEW_IMAGES}{meant}"
        if images and dataset.scored_split and tag not in scored:
            yield f"{tag!r} has no {dataset.scored_split} image and will not be scored; add some"
        words = re.split(r"[\s,/+&]+", tag)
        if len(words) > 1 and all(word in shown for word in words):
            yield f"{tag!r} is read as one class; if it means several, separate them with `;`"


def _inseparable(shown: dict[str, set[str]], count: int) -> Iterator[str]:
    for (first, its), (second, others) in combinations(shown.items(), 2):
        if its and its == others:
            yield (
                f"{first!r} and {second!r} always occur together, so tags cannot tell them apart; "
                "add images with only one of them, or merge the two"
            )
        elif len(min(its, others, key=len)) >= FEW_IMAGES and (its < others or others < its):
            inner, outer = (first, second) if its < others else (second, first)
            yield f"{inner!r} never occurs without {outer!r} and may be taken for it; add images of it alone"
    if set(shown) == {"0", "1"}:
        yield "the classes are '0' and '1'; if they mean absent and present, name the column after the class"
    for tag, images in shown.items():
        if len(images) == count:
            yield f"every training image is tagged {tag!r}, so tags say little of it; add some without it"


def _identical(dataset: Dataset) -> Iterator[str]:
    copies = defaultdict(list)
    for sample in dataset.samples:
        copies[sample.header.digest].append(sample)
    for field, harm in (
        ("split", "lie in different splits, which inflates the score; keep one of each"),
        ("tags", "have different tags; keep one of each, with the right tags"),
    ):
        clashes = [same for same in copies.values() if len({getattr(each, field) for each in same}) > 1]
        if clashes:
            names = "; ".join(" = ".join(each.name for each in same[:3]) for same in clashes[:5])
            yield f"{len(clashes)} set(s) of identical images {harm} ({names})"


def _parted_groups(dataset: Dataset) -> Iterator[str]:
    trained = {sample.group for sample in dataset.samples if sample.split == "train"}
    scored = {sample.group for sample in dataset.samples if sample.split == dataset.scored_split}
    if parted := sorted(filter(None, trained & scored)):
        yield (
            f"{len(parted)} group(s) such as {parted[0]!r} lie in both train and {dataset.scored_split}, "
            "which inflates the score; give each group one split, or remove the split column"
        )


def _mixed_scales(dataset: Dataset) -> Iterator[str]:
    gsds = [sample.header.gsd for sample in dataset.samples if sample.header.gsd]
    if gsds and max(gsds) > GSD_SPREAD * min(gsds):
        yield f"pixels span {min(gsds):.3g} to {max(gsds):.3g} m of ground; resample the images to one scale"
    types = sorted({sample.header.dtype for sample in dataset.samples})
    if len(types) > 1:
        yield f"{' and '.join(types)} images are mixed and may differ in contrast; convert them to one type"


def _truth_gaps(dataset: Dataset, truth: pa.Table) -> Iterator[str]:
    labels = set(truth["label"].drop_null().to_pylist())
    if unknown := sorted(labels - {tag for sample in dataset.samples for tag in sample.tags}):
        yield f"the boxes have classes that no tag names ({', '.join(unknown)}); spell them as the tags do"
    annotated = set(truth["image"].to_pylist())
    split = dataset.scored_split
    if bare := [each.name for each in dataset.samples if each.split == split and each.name not in annotated]:
        yield f"{len(bare)} {split} image(s) such as {bare[0]} have no boxes to score; annotate them"
    boxes = boxes_of(truth.filter(truth["label"].is_valid()))
    if len(boxes) and (side := np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1))) < SMALL_OBJECT:
        yield f"the median object is {side:.0f} px long; enlarge the images with `--set scale=2` or more"
