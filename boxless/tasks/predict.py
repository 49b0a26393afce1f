"""Detect on every image with one stage's weights."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from boxless.core.files import file_digest
from boxless.core.params import DetectParams
from boxless.core.records import Detections, Floats
from boxless.data.tables import class_scores_table, detections_table, write_table
from boxless.inference.scoring import predict
from boxless.models.device import Compute
from boxless.tasks.detectors import WEIGHTS, load_detector, read_proposals
from boxless.tasks.features import read_features
from boxless.tasks.per_image import per_image
from boxless.tasks.project import Image, Project


def run(project: Project[DetectParams], stage: str) -> None:
    params, compute = project.params, Compute.choose(project.params.runtime)
    detector, proposals = load_detector(project, stage).to(compute.device), read_proposals(project)

    def detect(image: Image, path: Path) -> None:
        size = (max(1, round(image.width * params.scale)), max(1, round(image.height * params.scale)))
        enlarge = np.tile(np.divide(size, (image.width, image.height)), 2).astype(np.float32)
        features = read_features(project, image).to(compute.device)
        result = predict(detector, features, proposals[image.name] * enlarge, size)
        found = replace(result.detections, boxes=result.detections.boxes / enlarge)
        np.savez(path, tag_scores=result.tag_scores, **vars(found))

    inputs = [file_digest(project.artifact(*parts)) for parts in ((stage, WEIGHTS), ("proposals.parquet",))]
    key = (
        inputs,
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
    detections, tag_scores = {}, {}
    for image, path in zip(
        project.images, per_image(project, "predict", project.images, key, detect, ".npz"), strict=True
    ):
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
    for image in images:
        yield torch.sigmoid(detector.heatmap(read_features(project, image))).numpy()
