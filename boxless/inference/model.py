"""A trained model at work: what `boxless.load` returns, and what `detect` and `classify` run."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boxless.core.errors import BoxlessError
from boxless.core.params import DetectParams
from boxless.core.params.common import RuntimeParams
from boxless.core.records import Detections
from boxless.data import results
from boxless.data.maps import write_class_raster
from boxless.data.model_folder import CARD, WEIGHTS, load_model
from boxless.data.rasters import Raster, open_raster
from boxless.data.tables import CLASS_SCORES, detections_table
from boxless.inference.classifier import ImageClassifier
from boxless.inference.destinations import check_output, picture_paths
from boxless.inference.detector import ImageDetector
from boxless.inference.inputs import Images, Input, PathLike, gather_inputs, with_radiometry
from boxless.inference.journal import journalled
from boxless.inference.pictures import classify_and_draw, draw_rows
from boxless.inference.raster_boxes import detect_raster
from boxless.inference.raster_classes import Classify, cell_side, classify_images
from boxless.models.device import Compute
from boxless.reports.overlays import class_colour

Device = Literal["auto", "cpu", "cuda"]


class Model:
    """A detector or a scene classifier, read from its folder."""

    def __init__(self, folder: PathLike, device: Device = "auto") -> None:
        self.folder = Path(folder).expanduser()
        self.card, self._weights = load_model(self.folder)
        # Where it was trained says nothing about where it runs, and bf16 is slow on hardware without it.
        exact = self.card.params.runtime.precision == "float32"
        self.compute = Compute.choose(RuntimeParams(device=device, precision="float32" if exact else "auto"))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    def __repr__(self) -> str:
        return f"<boxless model to {self.card.params.task} {', '.join(self.classes)}>"

    def detect(
        self,
        images: Images,
        *,
        out: PathLike | None = None,
        min_score: float | None = None,
        scale: float | None = None,
        draw: PathLike | None = None,
    ) -> pa.Table:
        """Find objects. Returns `image, label, score, x1, y1, x2, y2`, in each image's own pixels.

        `out` also writes those rows, in the format of its suffix, and `draw` names a folder for pictures.
        Without `min_score`, maps and pictures keep scores from `card.map_threshold`, and tables keep all.
        `scale` enlarges the images to the training resolution, in place of what georeferences say.
        """
        if not isinstance(self.card.params, DetectParams):
            raise BoxlessError(f"{self.folder}: this model is a scene classifier; use `classify`")
        if min_score is not None and not 0 <= min_score <= 1:
            raise BoxlessError(f"the least score must be from 0 to 1, not {min_score}")
        inputs = gather_inputs(images, self.card.gsd, scale)
        target, pictures = self._destinations(inputs, out, results.DETECTION_SUFFIXES, draw)
        inputs = with_radiometry(inputs, self.card.radiometry)

        def find(missing: list[Input]) -> Iterator[pa.Table]:
            for image in missing:
                with open_raster(image.source, image.radiometry) as raster:
                    found = self.search(raster, image.scale, image.name)
                yield detections_table({image.name: found}, self.classes)

        with journalled(inputs, find, repr(self.card), target) as every:
            sure = _from_score(every, self.card.map_threshold if min_score is None else min_score)
            table = every if min_score is None and not results.is_map(target) else sure
            if target:
                results.write_results(table, {each.name: each.frame for each in inputs}, self.classes, target)
            if pictures:
                draw_rows(inputs, sure, self.classes, pictures)
        return table

    def classify(
        self,
        images: Images,
        *,
        out: PathLike | None = None,
        top: int = 1,
        grid: bool | None = None,
        scale: float | None = None,
        draw: PathLike | None = None,
    ) -> pa.Table:
        """Label scenes. Returns `image, label, score` for each image's `top` classes, best first.

        A georeferenced raster of at least twice a training image's side is labelled as a grid of cells,
        and `grid` forces that on or off. Grids and maps add each cell's `x1, y1, x2, y2`.
        `out`, `scale` and `draw` are as in `detect`.
        """
        if isinstance(self.card.params, DetectParams):
            raise BoxlessError(f"{self.folder}: this model is an object detector; use `detect`")
        inputs = gather_inputs(images, self.card.gsd, scale)
        target, pictures = self._destinations(inputs, out, results.CLASS_SUFFIXES, draw)
        if top < 1 or (top > 1 and results.is_map(target)):
            raise BoxlessError(f"top must be 1 for a map and at least 1 for a table, not {top}")
        inputs = with_radiometry(inputs, self.card.radiometry)
        sides = {image.name: cell_side(image, self.card, grid) for image in inputs}

        def label(missing: list[Input]) -> Iterator[pa.Table]:
            # Evidence is drawn one image at a time; without it, batches run across the images.
            for batch in [[image] for image in missing] if pictures else [missing]:
                classify: Classify = self.classifier
                if pictures and not sides[name := batch[0].name]:
                    classify = partial(classify_and_draw, self.classifier, self.classes, pictures[name])
                labelled = classify_images(batch, classify, self.card, grid, top)
                for image, cells in zip(batch, labelled, strict=True):
                    yield detections_table({image.name: cells}, self.classes)

        with journalled(inputs, label, repr((self.card, grid, top, draw)), target) as cells:
            has_cells = any(sides.values()) or results.is_map(target)
            table = cells if has_cells else cells.select(CLASS_SCORES.names).cast(CLASS_SCORES)
            if target and target.suffix.lower() in results.GRID_SUFFIXES:
                frame, side = inputs[0].frame, sides[inputs[0].name]
                size = (side or frame.width, side or frame.height)
                colours = [class_colour(index) for index in range(len(self.classes))]
                write_class_raster(cells, frame, self.classes, size, colours, target)
            elif target:
                results.write_results(table, {each.name: each.frame for each in inputs}, self.classes, target)
            if pictures:
                best = cells.take(np.arange(0, len(cells), min(top, len(self.classes))))
                draw_rows([each for each in inputs if sides[each.name]], best, self.classes, pictures)
        return table

    def search(self, raster: Raster, scale: float, name: str, block: int | None = None) -> Detections:
        """Every box on one open raster."""
        params = self.detector.params
        resizes, block = bool(params.predict.sizes), block or self.detector.block
        return detect_raster(
            raster, self.detector, block, scale=scale, zoom=params.scale, resizes=resizes, name=name
        )

    @cached_property
    def detector(self) -> ImageDetector:
        return ImageDetector(self.card, self._weights, self.compute)

    @cached_property
    def classifier(self) -> ImageClassifier:
        return ImageClassifier(self.card, self._weights, self.compute)

    def _destinations(
        self, inputs: Sequence[Input], out: PathLike | None, suffixes: Sequence[str], draw: PathLike | None
    ) -> tuple[Path | None, dict[str, Path]]:
        target = None if out is None else Path(out).expanduser()
        if target:
            own = [
                folder / name for folder in (self.folder, self.folder / "model") for name in (CARD, WEIGHTS)
            ]
            check_output(target, suffixes, inputs, own)
        return target, {} if draw is None else picture_paths(Path(draw).expanduser(), inputs)


def _from_score(table: pa.Table, least: float) -> pa.Table:
    return table.filter(pc.greater_equal(table["score"], pa.scalar(least, pa.float32())))
