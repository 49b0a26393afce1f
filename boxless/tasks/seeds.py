"""Choose the boxes that supervise the first stage."""

import numpy as np
import torch
from safetensors.torch import load_file

from boxless.core.params import DetectParams
from boxless.core.params.detection import START
from boxless.core.records import Detections
from boxless.data.tables import detections_table, write_table
from boxless.inference.scoring import cells_per_pixel
from boxless.kernels.boxes import nms
from boxless.models.heatmap import HeatmapBranch, box_scores
from boxless.tasks.detectors import LABELS, WEIGHTS, feature_channels, read_proposals
from boxless.tasks.features import read_features
from boxless.tasks.project import Project


@torch.no_grad()
def run(project: Project[DetectParams]) -> None:
    seeds = {}
    if project.params.model.mil == "heatmap":
        branch = HeatmapBranch(feature_channels(project), len(project.classes))
        weights = load_file(project.artifact(START, WEIGHTS))
        branch.load_state_dict({name: weights[f"heatmap.{name}"] for name in branch.state_dict()})
        proposals = read_proposals(project)
        for image in project.split("train"):
            features, boxes = read_features(project, image), proposals[image.name]
            to_cells = cells_per_pixel(features, (image.width, image.height))
            scores = box_scores(branch(features), torch.from_numpy(boxes * to_cells)).numpy()
            scores = scores / np.maximum(scores.max(0), 1e-6) * project.tags(image)
            rows, labels = np.nonzero(scores >= project.params.seeds.keep)
            found = Detections(boxes[rows], scores[rows, labels], labels)
            seeds[image.name] = found[nms(found.boxes, found.scores, 0.2, labels, max_cover=0.6)]
    write_table(detections_table(seeds, project.classes), project.artifact(START, LABELS))
