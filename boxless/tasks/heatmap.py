"""Fit what the first stage starts from: the features' projection and the heatmap branch."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from boxless.core.params import DetectParams
from boxless.core.params.detection import START
from boxless.data.model_folder import save_weights
from boxless.models.device import Compute
from boxless.models.heatmap import HeatmapBranch
from boxless.models.projection import Projection
from boxless.tasks.detectors import WEIGHTS
from boxless.tasks.features import read_features
from boxless.tasks.project import Image, Project
from boxless.training.heatmap import tag_loss
from boxless.training.trainer import Step, fit, is_main_rank

SAMPLED_CELLS = 60_000


def run(project: Project[DetectParams]) -> None:
    params, parts = project.params, nn.ModuleDict()
    if not params.backbone.tuned_blocks:
        cells = _sample_cells(project)
        if params.features.components:
            parts["projection"] = projection = Projection(cells.shape[1], params.features.components)
            projection.fit(cells)
        if params.model.mil == "heatmap":
            parts["heatmap"] = _fit_heatmap(project, cells)
    if is_main_rank():
        save_weights(parts.state_dict(), project.artifact(START, WEIGHTS))


def _sample_cells(project: Project[DetectParams]) -> Tensor:
    images, rng = project.split("train"), np.random.default_rng(0)
    count = math.ceil(SAMPLED_CELLS / len(images))
    maps = (read_features(project, image).flatten(0, 1) for image in images)
    return torch.cat([cells[rng.permutation(len(cells))[:count]] for cells in maps]).float()


def _fit_heatmap(project: Project[DetectParams], cells: Tensor) -> HeatmapBranch:
    params, images = project.params, project.split("train")
    compute = Compute.choose(params.runtime)
    branch = HeatmapBranch(cells.shape[1], len(project.classes))
    branch.standardise(cells)

    def loss(batch: list[Image], progress: float) -> Step:
        maps = [read_features(project, image).to(compute.device) for image in batch]
        tags = torch.from_numpy(np.stack([project.tags(image) for image in batch])).to(compute.device)
        terms = {"mil": tag_loss(branch, maps, tags, params.heatmap, progress)}
        return Step(terms, images=[image.name for image in batch])

    fit(
        branch,
        lambda items, _: [images[item] for item in items],
        loss,
        count=len(images),
        schedule=params.heatmap.schedule,
        seed=params.seed,
        compute=compute,
        name="heatmap",
        checkpoints=project.checkpoints,
    )
    return branch
