"""Fit what the first stage starts from: the features' projection and the heatmap branch."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from boxless.core.params import DetectParams
from boxless.core.params.detection import START
from boxless.data.model_folder import save_weights
from boxless.inference.scoring import cells_per_pixel
from boxless.models.device import Compute
from boxless.models.guide import Guide
from boxless.models.heatmap import HeatmapBranch
from boxless.models.projection import Projection
from boxless.tasks.boxes import read_anchors
from boxless.tasks.detectors import WEIGHTS
from boxless.tasks.features import read_features
from boxless.tasks.project import Image, Project
from boxless.training.heatmap import best_by_class, class_merits, heatmap_terms
from boxless.training.trainer import Step, fit, is_main_rank

SAMPLED_CELLS = 60_000
TRIES = 4


def run(project: Project[DetectParams]) -> None:
    params, parts = project.params, nn.ModuleDict()
    if not params.backbone.tuned_blocks:
        cells = _sample_cells(project)
        if params.features.components:
            parts["projection"] = projection = Projection(cells.shape[1], params.features.components)
            projection.fit(cells)
        if params.model.mil == "heatmap":
            parts["guide"] = guide = _fit_guide(project, cells)
            parts["heatmap"] = _fit_heatmap(project, cells, guide)
    if is_main_rank():
        save_weights(parts.state_dict(), project.artifact(START, WEIGHTS))


def _sample_cells(project: Project[DetectParams]) -> Tensor:
    images, rng = project.split("train"), np.random.default_rng(0)
    count = math.ceil(SAMPLED_CELLS / len(images))
    maps = (read_features(project, image).flatten(0, 1) for image in images)
    return torch.cat([cells[rng.permutation(len(cells))[:count]] for cells in maps]).float()


def _fit_guide(project: Project[DetectParams], cells: Tensor) -> Guide:
    guide, anchors = Guide(cells.shape[1], len(project.classes)), read_anchors(project)
    guide.projection.fit(cells)
    for image in project.split("train"):
        for box, label in zip(anchors[image.name].boxes, anchors[image.name].labels, strict=True):
            features = read_features(project, image)
            to_cells = cells_per_pixel(features, (image.width, image.height))
            guide.add_anchor(features, torch.from_numpy(box * to_cells), label)
    return guide


def _fit_heatmap(project: Project[DetectParams], cells: Tensor, guide: Guide) -> HeatmapBranch:
    """A class may settle on its setting by chance, so it keeps the best of a few tries."""
    params, images = project.params, project.split("train")
    compute = Compute.choose(params.runtime)

    @cache
    def targets(image: Image) -> tuple[Tensor, Tensor]:
        tags = torch.from_numpy(project.tags(image))
        return tags.to(compute.device), guide(read_features(project, image))[tags].to(compute.device)

    def heat(branch: HeatmapBranch, image: Image) -> Tensor:
        return branch.forward(read_features(project, image).to(compute.device))

    def fitted(attempt: int) -> HeatmapBranch:
        branch = HeatmapBranch(cells.shape[1], len(project.classes))
        branch.standardise(cells)

        def loss(batch: list[Image], progress: float) -> Step:
            parts = [
                heatmap_terms(heat(branch, image), *targets(image), params.heatmap, progress)
                for image in batch
            ]
            terms = {name: torch.stack([part[name] for part in parts]).mean() for name in parts[0]}
            return Step(terms, images=[image.name for image in batch])

        fit(
            branch,
            lambda items, _: [images[item] for item in items],
            loss,
            count=len(images),
            schedule=params.heatmap.schedule,
            seed=params.heatmap.seed + (attempt << 32),
            compute=compute,
            name=f"heatmap, try {attempt + 1}" if attempt else "heatmap",
            checkpoints=project.checkpoints,
        )
        return branch

    def merits(branch: HeatmapBranch) -> Tensor:
        return class_merits(((heat(branch, image), *targets(image)) for image in images), params.heatmap)

    branches = [fitted(attempt) for attempt in range(TRIES)]
    return best_by_class(branches, list(map(merits, branches)))
