"""Choose the boxes that supervise the first stage."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from boxless.core.params import DetectParams
from boxless.core.params.detection import START
from boxless.core.progress import say, track
from boxless.core.records import Detections, Floats
from boxless.data.tables import detections_table, write_table
from boxless.inference.scoring import cells_per_pixel
from boxless.kernels.geometry import clip_boxes
from boxless.models.guide import Guide, guided
from boxless.models.heatmap import HeatmapBranch
from boxless.models.prompts import hot_points
from boxless.models.seeds import Candidates, mask_seeds, one_class_each, proposal_seeds, score_masks
from boxless.tasks.boxes import LABELS, read_anchors, read_proposals
from boxless.tasks.detectors import WEIGHTS, feature_channels
from boxless.tasks.features import read_features
from boxless.tasks.masks import masks_at
from boxless.tasks.project import Image, Project
from boxless.training.pseudo_labels import with_anchors


@torch.no_grad()
def run(project: Project[DetectParams]) -> None:
    seeds = {}
    if project.params.model.miner == "seeds":
        miner, segmenter = _Miner(project), project.params.seeds.segmenter
        found = miner.from_masks(segmenter) if segmenter else miner.from_proposals()
        for image in miner.images:
            own = one_class_each(Detections.join(found[image.name]))
            boxes = clip_boxes(own.boxes / miner.to_cells(image), (image.width, image.height))
            seeds[image.name] = with_anchors(replace(own, boxes=boxes), miner.anchors[image.name])
        counts = [len(own) for own in seeds.values()]
        say(f"seeds: {sum(counts)} on {np.count_nonzero(counts)} of {len(counts)} tagged images")
    write_table(detections_table(seeds, project.classes), project.artifact(START, LABELS))


class _Miner:
    """Both routes give each image's seeds in cells, class by class."""

    def __init__(self, project: Project[DetectParams]) -> None:
        self.project, self.params, self.anchors = project, project.params.seeds, read_anchors(project)
        self.images = [image for image in project.split("train") if project.tags(image).any()]
        channels = feature_channels(project)
        heatmap = HeatmapBranch(channels, len(project.classes))
        self.parts = nn.ModuleDict({"heatmap": heatmap, "guide": Guide(channels)})
        weights = load_file(project.artifact(START, WEIGHTS))
        self.parts.load_state_dict({name: weights[name] for name in self.parts.state_dict()})

    def to_cells(self, image: Image) -> Floats:
        return cells_per_pixel(read_features(self.project, image), (image.width, image.height))

    def from_proposals(self) -> dict[str, list[Detections]]:
        proposals, seeds = read_proposals(self.project), {}
        for image in track(self.images, "seeds", len(self.images)):
            heat = self.parts["heatmap"](read_features(self.project, image))
            boxes = proposals[image.name] * self.to_cells(image)
            seeds[image.name] = [
                proposal_seeds(boxes, heat[label], label, self.params) for label in self._labels(image)
            ]
        return seeds

    def from_masks(self, segmenter: str) -> dict[str, list[Detections]]:
        points = {image.name: self._points(image) for image in self.images}
        by_class: dict[int, dict[str, Candidates]] = defaultdict(dict)
        for image, masks in zip(
            self.images, masks_at(self.project, segmenter, self.images, points), strict=True
        ):
            heat, anchors = (
                self.parts["heatmap"](read_features(self.project, image)),
                self.anchors[image.name],
            )
            for label in self._labels(image):
                own = anchors.boxes[anchors.labels == label] * self.to_cells(image)
                by_class[label][image.name] = score_masks(masks, heat[label], own)
        seeds = defaultdict(list)
        for label, candidates in sorted(by_class.items()):
            for name, found in zip(
                candidates, mask_seeds(list(candidates.values()), label, self.params), strict=True
            ):
                seeds[name].append(found)
        return seeds

    def _labels(self, image: Image) -> list[int]:
        return [int(label) for label in np.flatnonzero(self.project.tags(image))]

    def _points(self, image: Image) -> Floats:
        features, labels = read_features(self.project, image), self._labels(image)
        heat, guide = self.parts["heatmap"](features)[labels], self.parts["guide"](features)
        hot = hot_points(guided(heat, guide, self.project.params.heatmap.guidance), self.params.prompts)
        anchors = self.anchors[image.name].boxes * self.to_cells(image)
        return np.concatenate([(anchors[:, :2] + anchors[:, 2:]) / 2, hot])
