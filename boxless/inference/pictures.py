"""The pictures of `--draw`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from boxless.core.progress import track
from boxless.core.records import Detections, Floats, Pixels
from boxless.data.tables import detections_by_image
from boxless.inference.classifier import ImageClassifier
from boxless.inference.inputs import Input, read_whole
from boxless.reports.evidence import draw_evidence
from boxless.reports.overlays import draw_detections, save_picture

LARGEST_SIDE = 4096  # a larger raster is drawn as an overview


def draw_rows(
    inputs: Sequence[Input], table: pa.Table, classes: Sequence[str], paths: Mapping[str, Path]
) -> None:
    by_image = detections_by_image(table, classes)
    for image in track(inputs, "pictures", len(inputs)):
        pixels = read_whole(image, LARGEST_SIDE)
        found = by_image.get(image.name, Detections.empty())
        shrunk = Detections(found.boxes * (pixels.shape[1] / image.frame.width), found.scores, found.labels)
        save_picture(draw_detections(pixels, shrunk, classes), paths[image.name])


def classify_and_draw(
    classifier: ImageClassifier, classes: Sequence[str], path: Path, images: list[Pixels]
) -> Floats:
    """[1, C] for one image. Its label and its picture come from the same forward pass."""
    (pixels,) = images
    evidence = classifier.explain(pixels)
    save_picture(draw_evidence(pixels, evidence, classes), path)
    return evidence.probabilities[None]
