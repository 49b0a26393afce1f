"""A project folder as its steps see it: the parameters, and the artifacts that `prepare` wrote."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

import numpy as np

from boxless.core.params import DetectParams, SceneParams
from boxless.core.records import Bools, Radiometry
from boxless.data.tables import IMAGES, TAGS, read_table


@dataclass(frozen=True)
class Image:
    name: str
    path: Path
    digest: str
    width: int
    height: int
    gsd: float | None


@dataclass(frozen=True)
class Project[P: DetectParams | SceneParams]:
    root: Path
    params: P
    checkpoints: Path | None = None  # this step's own folder, keyed by its inputs; None keeps none

    def artifact(self, *parts: str) -> Path:
        return self.root.joinpath("artifacts", *parts)

    @cached_property
    def images(self) -> list[Image]:
        rows = read_table(self.artifact("images.parquet"), IMAGES).to_pylist()
        return [Image(name=row.pop("image"), path=self.root / row.pop("path"), **row) for row in rows]

    @cached_property
    def radiometry(self) -> Radiometry:
        return Radiometry.model_validate_json(self.artifact("radiometry.json").read_bytes())

    @cached_property
    def splits(self) -> dict[str, str]:
        """Each image's split: `train`, `val` or `test`."""
        table = read_table(self.artifact("tags.parquet"), TAGS)
        return dict(zip(table["image"].to_pylist(), table["split"].to_pylist(), strict=True))

    @cached_property
    def tag_names(self) -> dict[str, list[str]]:
        table = read_table(self.artifact("tags.parquet"), TAGS)
        return dict(zip(table["image"].to_pylist(), table["tags"].to_pylist(), strict=True))

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({tag for image in self.split("train") for tag in self.tag_names[image.name]}))

    def split(self, name: str) -> list[Image]:
        return [image for image in self.images if self.splits[image.name] == name]

    def tags(self, image: Image) -> Bools:
        """[C], in the order of `classes`."""
        return np.array([name in self.tag_names[image.name] for name in self.classes])

    def card_fields(self) -> dict[str, object]:
        """What a model folder records about its training data."""
        trained = self.split("train")
        gsds = [image.gsd for image in trained if image.gsd]
        return {
            "classes": self.classes,
            "radiometry": self.radiometry,
            "gsd": median(gsds) if len(gsds) == len(trained) else None,
            "tile": round(median(max(image.width, image.height) for image in trained)),
            "largest_side": max(max(image.width, image.height) for image in self.images),
            # Where the files lay is no part of the model, and would leak folder names.
            "params": self.params.model_copy(update={"data": type(self.params.data)()}),
        }
