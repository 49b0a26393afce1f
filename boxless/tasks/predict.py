"""Detect on every image with one stage's weights."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from boxless.core.files import file_digest
from boxless.core.params import DetectParams
from boxless.core.records import Detections, Floats
from boxless.data.tables import class_scores_table, detections_table, write_table
from boxless.inference.scoring import predict, score_proposals
from boxless.kernels.geometry import box_factors, scaled_size
from boxless.models.device import Compute
from boxless.tasks.boxes import read_proposals
from boxless.tasks.cores import per_image_on_cores
from boxless.tasks.detectors import WEIGHTS, load_detector, read_inputs
from boxless.tasks.project import Image, Project

PAINTED_CELLS = 64


def run(project: Project[DetectParams], stage: str) -> None:
    params, compute = project.params, Compute.choose(project.params.runtime)
    detector, proposals = load_detector(project, stage).to(compute.device), read_proposals(project)

    def detect(image: Image, path: Path) -> None:
        size = scaled_size((image.width, image.height), params.scale)
        enlarge = box_factors((image.width, image.height), size)
        result = predict(
            detector, read_inputs(project, image), proposals[image.name] * enlarge, size, compute
        )
        found = replace(result.detections, boxes=result.detections.boxes / enlarge)
        np.savez(path, tag_scores=result.tag_scores, **vars(found))

    shared = (
        file_digest(project.artifact(stage, WEIGHTS)),
        project.radiometry,
        params.scale,
        params.backbone,
        params.features,
        params.heatmap,
        params.model,
        params.ipr,
        params.predict,
        str(compute),
    )

    def key(image: Image) -> object:
        return shared, hashlib.sha256(proposals[image.name].tobytes()).hexdigest()

    paths = per_image_on_cores(project, "predict", project.images, key, detect, ".npz")
    detections, tag_scores = {}, {}
    for image, path in zip(project.images, paths, strict=True):
        with np.load(path) as saved:
            detections[image.name] = Detections(saved["boxes"], saved["scores"], saved["labels"])
            tag_scores[image.name] = saved["tag_scores"]
    write_table(detections_table(detections, project.classes), project.artifact(stage, "detections.parquet"))
    write_table(
        class_scores_table(tag_scores, project.classes), project.artifact(stage, "tag_scores.parquet")
    )


def class_heatmaps(project: Project[DetectParams], images: Sequence[Image]) -> Iterator[Floats]:
    """Each image's [C, h, w] evidence from 0 to 1, by the last stage."""
    detector = load_detector(project, project.params.last_stage)
    if detector.heatmap:
        for image in images:
            yield torch.sigmoid(detector.heatmap(read_inputs(project, image))).numpy()
        return
    compute, proposals = Compute.choose(project.params.runtime), read_proposals(project)
    detector.to(compute.device)
    for image in images:
        size = (image.width, image.height)
        boxes, scores, _ = score_proposals(
            detector, read_inputs(project, image), proposals[image.name], size, compute
        )
        yield _painted(boxes * box_factors(size, (PAINTED_CELLS, PAINTED_CELLS)), scores)


def _painted(boxes: Floats, scores: Floats) -> Floats:
    """Each class's scores summed over the boxes that cover a cell, scaled to peak at its best score."""
    centres = np.arange(PAINTED_CELLS) + 0.5
    inside = ((boxes[:, :2, None] < centres) & (centres < boxes[:, 2:, None])).astype(np.float32)
    sums = np.stack([(inside[:, 1].T * column) @ inside[:, 0] for column in scores.T])
    return np.asarray(sums * (scores.max(0) / sums.max((1, 2)).clip(min=1e-12))[:, None, None])
