"""Fit what the first stage starts from: the features' projection and the heatmap branch."""

import math
from collections.abc import Callable, Sequence
from tempfile import TemporaryFile

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from boxless.core.params import DetectParams
from boxless.core.params.detection import START
from boxless.core.records import Floats
from boxless.data.model_folder import save_weights
from boxless.inference.scoring import cells_per_pixel
from boxless.models.device import Compute
from boxless.models.guide import Guide, middle, toward
from boxless.models.heatmap import HeatmapBranch
from boxless.models.projection import Projection
from boxless.tasks.boxes import read_anchors
from boxless.tasks.detectors import WEIGHTS, feature_channels
from boxless.tasks.features import read_features
from boxless.tasks.project import Image, Project
from boxless.training.heatmap import Mark, anchor_merits, best_by_class, class_merits, heatmap_terms
from boxless.training.trainer import Step, fit, is_main_rank

SAMPLED_CELLS = 60_000
KEPT_CELLS = 128**2  # a larger map is read again for the backward pass, or a batch would hold all of its maps
# A fit each. Bridges need a firm guide to keep off their rivers, while it may lead cars to bolder things.
EARLY_PULLS = (8, 1)
ANCHOR_WEIGHT = 2  # what the user marked outweighs what stands out


def run(project: Project[DetectParams]) -> None:
    params, parts = project.params, nn.ModuleDict()
    if not params.backbone.tuned_blocks:
        cells = _sample_cells(project)
        if params.features.components:
            parts["projection"] = projection = Projection(cells.shape[1], params.features.components)
            projection.fit(cells)
        if params.model.mil == "heatmap":
            parts["guide"] = guide = Guide(cells.shape[1])
            guide.projection.fit(cells)
            parts["heatmap"] = _Tries(project, cells, guide).best()
    if is_main_rank():
        save_weights(parts.state_dict(), project.artifact(START, WEIGHTS))


def _sample_cells(project: Project[DetectParams]) -> Tensor:
    images, rng = project.split("train"), np.random.default_rng(0)
    images = images[:: math.ceil(len(images) / SAMPLED_CELLS)]
    count, filled = math.ceil(SAMPLED_CELLS / len(images)), 0
    sample = torch.empty(count * len(images), feature_channels(project))
    for image in images:
        cells = read_features(project, image).flatten(0, 1)
        rows = rng.permutation(len(cells))[:count]
        sample[filled : filled + len(rows)] = cells[rows]
        filled += len(rows)
    return sample[:filled]


def _guide_maps(project: Project[DetectParams], guide: Guide) -> dict[Image, Floats]:
    """Each training image's, in one nameless file: kept apart, they would fragment the heap."""
    places = {}
    with TemporaryFile(dir=project.root) as file:
        for image in project.split("train"):
            features = read_features(project, image)
            places[image] = file.tell(), (1, *features.shape[:2])
            own = guide(features) if project.tags(image).any() else torch.zeros(features.shape[:2])
            file.write(own.numpy().tobytes())
        file.flush()
        store = np.memmap(file, mode="c")
    return {image: np.ndarray(shape, np.float32, store, start) for image, (start, shape) in places.items()}


def _marks(project: Project[DetectParams]) -> dict[Image, list[Mark]]:
    """For the images that have anchors."""
    anchors, marks = read_anchors(project), {}
    for image in project.split("train"):
        if len(own := anchors[image.name]):
            features = read_features(project, image)
            boxes = torch.from_numpy(own.boxes * cells_per_pixel(features, (image.width, image.height)))
            cells = (middle(box, (features.shape[1], features.shape[0])) for box in boxes)
            marks[image] = list(zip(own.labels.tolist(), cells, strict=True))
    return marks


class _Tries:
    """A class may settle on its setting, so it keeps the best of a few fits.

    Anchors lead one more fit, and help to judge all. They lead no other: a bridge looks like its river.
    """

    def __init__(self, project: Project[DetectParams], cells: Tensor, guide: Guide) -> None:
        self.project, self.cells, self.guide = project, cells, guide
        self.params, self.compute = project.params.heatmap, Compute.choose(project.params.runtime)
        self.images, self.marks = project.split("train"), _marks(project)
        self.maps = _guide_maps(project, guide)

    def best(self) -> HeatmapBranch:
        branches = [self._fit(attempt, self._plain, pull) for attempt, pull in enumerate(EARLY_PULLS)]
        if self.marks:
            branches.append(self._fit(len(branches), self._anchored(), early_pull=1))
        images = ((self._heat(branches, each), self._tags(each), self._plain(each)) for each in self.images)
        merits = class_merits(images, self.params)
        if self.marks:
            marked = ((self._heat(branches, each), own) for each, own in self.marks.items())
            merits += ANCHOR_WEIGHT * anchor_merits(marked)
        return best_by_class(branches, merits)

    def _fit(self, attempt: int, guide: Callable[[Image], Tensor], early_pull: float) -> HeatmapBranch:
        branch = HeatmapBranch(self.cells.shape[1], len(self.project.classes))
        branch.standardise(self.cells)

        def terms(image: Image, progress: float) -> dict[str, Tensor]:
            if self.maps[image].size > KEPT_CELLS:
                heat = checkpoint(lambda: branch(self._features(image)), use_reentrant=False)
            else:
                heat = branch(self._features(image))
            return heatmap_terms(heat, self._tags(image), guide(image), self.params, progress, early_pull)

        def loss(batch: list[Image], progress: float) -> Step:
            parts = [terms(image, progress) for image in batch]
            means = {name: torch.stack([part[name] for part in parts]).mean() for name in parts[0]}
            return Step(means, images=[image.name for image in batch])

        fit(
            branch,
            lambda items, _: [self.images[item] for item in items],
            loss,
            count=len(self.images),
            schedule=self.params.schedule,
            seed=self.params.seed + (attempt << 32),
            compute=self.compute,
            name=f"heatmap, try {attempt + 1}" if attempt else "heatmap",
            checkpoints=self.project.checkpoints,
        )
        return branch

    def _plain(self, image: Image) -> Tensor:
        return torch.from_numpy(self.maps[image]).to(self.compute.device)

    def _anchored(self) -> Callable[[Image], Tensor]:
        looks = torch.zeros(len(self.project.classes), self.guide.projection.channels)
        for image, own in self.marks.items():
            features = read_features(self.project, image)
            for label, cells in own:
                looks[label] += self.guide.look(features[cells])

        def guide(image: Image) -> Tensor:
            likeness = self.guide.likeness(read_features(self.project, image), looks)
            return toward(self._plain(image), likeness.to(self.compute.device))

        return guide

    def _heat(self, branches: Sequence[HeatmapBranch], image: Image) -> Tensor:
        features = self._features(image).float()
        return torch.stack([branch(features) for branch in branches])

    def _features(self, image: Image) -> Tensor:
        return read_features(self.project, image).to(self.compute.device)

    def _tags(self, image: Image) -> Tensor:
        return torch.from_numpy(self.project.tags(image)).to(self.compute.device)
