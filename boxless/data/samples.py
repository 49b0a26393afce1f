"""A dataset once it is read and checked."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from boxless.data.headers import Header
from boxless.data.listing import Size


@dataclass(frozen=True)
class Sample:
    name: str  # the path from the dataset's root
    path: Path
    header: Header
    tags: tuple[str, ...]
    split: str
    group: str | None = None


@dataclass(frozen=True)
class Dataset:
    layout: str
    root: Path
    samples: list[Sample]  # by name
    unlisted: list[str]  # images with no row or annotation, which are left out
    notes: list[str]

    @cached_property
    def classes(self) -> list[str]:
        return sorted({tag for sample in self.samples if sample.split == "train" for tag in sample.tags})

    @cached_property
    def scored_split(self) -> str | None:
        present = {sample.split for sample in self.samples}
        return next((split for split in ("test", "val") if split in present), None)

    @cached_property
    def sizes(self) -> dict[str, Size]:
        return {sample.name: (sample.header.width, sample.header.height) for sample in self.samples}
