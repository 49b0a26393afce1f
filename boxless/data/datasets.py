"""A user's table or folder as checked images with tags and a split. No box leaves this module."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from boxless.core.errors import DatasetError
from boxless.core.params.data import DataParams
from boxless.core.progress import track
from boxless.core.records import Radiometry
from boxless.data.findings import Findings
from boxless.data.folders import list_files
from boxless.data.headers import Header, read_header
from boxless.data.listing import Entry, Listing
from boxless.data.radiometry import SAMPLED_IMAGES, fit_stretch, missing_band, sample_values
from boxless.data.readers import read_listing, table_in
from boxless.data.readers.class_folders import class_folders
from boxless.data.readers.layouts import recognise
from boxless.data.repairs import repaired_boxes, spellings
from boxless.data.samples import Dataset, Sample
from boxless.data.sources import sidecars
from boxless.data.splits import hold_out

MAX_PIXELS, MAX_CLASSES = 200_000_000, 1000
FILES_PER_TASK = 64
NOTHING_HELD_OUT = (
    "training cannot start: no image can be held out for scoring, since each class must train and groups "
    "stay whole; add images or groups, or mark some images `val` in a split column"
)


def read_dataset(source: Path, params: DataParams) -> Dataset:
    """Raises a `DatasetError` with every problem that it finds."""
    findings = Findings()
    dataset = load_dataset(read_listing(source, "tags", findings), params, findings)
    if dataset.scored_split is None:
        raise DatasetError(f"{source}: {NOTHING_HELD_OUT}")
    return dataset


def load_dataset(listing: Listing, params: DataParams, findings: Findings) -> Dataset:
    source = listing.source
    samples = _samples(listing, params, findings)
    classes = {tag for sample in samples for tag in sample.tags}
    if len(classes) > MAX_CLASSES:
        findings.problems.append(
            f"{source}: {len(classes):,} classes, over the limit of {MAX_CLASSES:,}; "
            "check that the tags are class names, separated by `;`"
        )
    findings.stop_on_problems()
    if not samples:
        raise DatasetError(f"{source}: lists no image; add a row or an annotation for each")
    if not classes:
        raise DatasetError(f"{source}: no image has a tag or a box; name what the images show")
    unlisted = sorted(set(listing.images) - {sample.name for sample in samples})
    for name in unlisted:
        findings.count("images left out, having no row or annotation; an empty one makes a negative", name)
    samples = _split(samples, source, params, findings)
    return Dataset(listing.layout, listing.root, samples, unlisted, findings.notes)


def _samples(listing: Listing, params: DataParams, findings: Findings) -> list[Sample]:
    entries = {}
    for entry in listing.entries:
        if entry.image is None:
            name = entry.name if entry.tags is not None else entry.name.rpartition("/")[2]
            findings.problems.append(
                f"{entry.place}: no image {name!r} under {listing.root}; add it, or correct this entry"
            )
        else:
            entries[entry.image] = entry
    names = sorted(entries)
    samples = []
    for name, header in zip(names, read_headers([listing.root / name for name in names]), strict=True):
        entry, path = entries[name], listing.root / name
        if isinstance(header, DatasetError):
            row = "" if entry.place == str(path) else f"{entry.place}: "
            findings.problems.append(f"{row}{header}")
            continue
        _check_header(path, header, params, findings)
        samples.append(
            Sample(name, path, header, _tags(entry, header, findings), entry.split or "", entry.group)
        )
    deep = {sample.header.dtype: sample.name for sample in samples if sample.header.dtype != "uint8"}
    if len(deep) > 1:
        kinds = ", ".join(f"{name} is {dtype}" for dtype, name in deep.items())
        findings.problems.append(
            f"{listing.root}: {kinds}; one stretch serves all, so convert them to one type"
        )
    spelled = spellings((tag for sample in samples for tag in sample.tags), findings)
    return [replace(sample, tags=tuple(sorted({spelled[tag] for tag in sample.tags}))) for sample in samples]


def _tags(entry: Entry, header: Header, findings: Findings) -> tuple[str, ...]:
    if entry.tags is not None:
        return tuple(entry.tags)
    return tuple({box.label for box in repaired_boxes(entry, (header.width, header.height), findings)})


def read_headers(paths: Sequence[Path]) -> list[Header | DatasetError]:
    def read(path: Path) -> Header | DatasetError:
        try:
            return read_header(path)
        except DatasetError as error:
            return error

    batches = [paths[start : start + FILES_PER_TASK] for start in range(0, len(paths), FILES_PER_TASK)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:  # reading and hashing release the GIL
        done = pool.map(lambda batch: [read(path) for path in batch], batches)
        return list(track((header for batch in done for header in batch), "checking images", len(paths)))


def _check_header(path: Path, header: Header, params: DataParams, findings: Findings) -> None:
    if header.width * header.height > MAX_PIXELS:
        findings.problems.append(
            f"{path}: {header.width} x {header.height} pixels, over the limit of {MAX_PIXELS:,} for a "
            "training image; cut it into tiles and tag those (`boxless detect` takes any size)"
        )
    if params.bands and max(params.bands) > header.bands:
        findings.problems += missing_band(str(path), header.bands, params.bands).problems
    if not params.bands and header.bands_are_guessed:
        findings.count("images whose bands 1, 2, 3 are taken for red, green, blue; set data.bands", str(path))
    if header.is_turned:
        findings.count(
            "images with an EXIF rotation, which is not applied; boxes drawn on the rotated picture "
            "fit only once it is saved upright",
            str(path),
        )


def _split(samples: list[Sample], source: Path, params: DataParams, findings: Findings) -> list[Sample]:
    if any(sample.split for sample in samples):
        for sample in samples:
            if not sample.split:
                findings.count("images with no split, put in train", sample.name)
    if all(sample.split in ("", "train") for sample in samples):
        val = hold_out(samples, params.val_share, params.split_seed, findings)
        return [replace(sample, split="val" if sample.name in val else "train") for sample in samples]
    samples = [replace(sample, split=sample.split or "train") for sample in samples]
    if not any(sample.tags for sample in samples if sample.split == "train"):
        raise DatasetError(f"{source}: no tagged image is in the train split; mark some, or remove the split")
    return samples


def fit_radiometry(dataset: Dataset, bands: tuple[int, ...] | None) -> Radiometry:
    """From the images with the lowest digests: a choice that tags, splits and most additions leave alone."""
    deep = sorted(
        (each for each in dataset.samples if each.header.dtype != "uint8"),
        key=lambda each: each.header.digest,
    )
    if not deep:
        return Radiometry(bands=bands)
    values = sample_values([sample.path for sample in deep[:SAMPLED_IMAGES]], bands)
    return fit_stretch(values, deep[0].header.dtype, bands)


def is_class_folders(source: Path) -> bool:
    if not source.is_dir():
        return False
    files = list_files(source)
    return not (recognise(source, files) or table_in(files, "tags")) and bool(class_folders(source, files))


def dataset_files(source: Path) -> tuple[Path, list[Path]]:
    """The folder at which a dataset is rooted, and every file that reading it opens, as paths from there."""
    listing = read_listing(source, "tags", Findings())
    images = [listing.root / name for name in listing.images]
    extra = [sidecar for image in images for sidecar in sidecars(image)]
    return listing.root, sorted({*(listing.root / name for name in listing.files), *images, *extra}, key=str)
