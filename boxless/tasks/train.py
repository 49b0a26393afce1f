"""Train one PLMS stage from its predecessor's weights and labels."""

import zlib
from dataclasses import replace

import numpy as np

from boxless.core.errors import RunError
from boxless.core.params import DetectParams
from boxless.data.model_folder import save_weights
from boxless.inference.scoring import cells_per_pixel
from boxless.models.device import Compute
from boxless.tasks.detectors import LABELS, WEIGHTS, load_detector, read_boxes, read_proposals
from boxless.tasks.features import read_features
from boxless.tasks.project import Project
from boxless.training.bags import Bag, random_orientation
from boxless.training.objective import detection_loss
from boxless.training.sampling import Targets, draw_targets
from boxless.training.trainer import fit, is_main_rank, write_log


def run(project: Project[DetectParams], stage: str) -> None:
    params, settings = project.params, project.params.stages[stage]
    compute, detector = Compute.choose(params.runtime), load_detector(project, settings.after)
    proposals, labels = read_proposals(project), read_boxes(project, settings.after, LABELS)
    # A tagged image with no label would teach that its objects are background.
    images = [
        image for image in project.split("train") if len(labels[image.name]) or not project.tags(image).any()
    ]
    if not images:
        raise RunError(f"stage {stage} has no labels to learn from; lower pseudo.gamma")

    def load(items: list[int], rng: np.random.Generator) -> list[tuple[Bag, Targets]]:
        batch = []
        for image in (images[item] for item in items):
            features, own = read_features(project, image), labels[image.name]
            to_cells = cells_per_pixel(features, (image.width, image.height))
            own = replace(own, boxes=own.boxes * to_cells)
            bag = Bag(image.name, features, proposals[image.name] * to_cells, project.tags(image), own)
            bag = random_orientation(bag, rng) if settings.weak else bag
            batch.append((bag, draw_targets(bag, params.model.samples, rng)))
        return batch

    log = fit(
        detector,
        load,
        lambda batch, _: detection_loss(detector, batch, compute.device),
        count=len(images),
        schedule=settings.schedule,
        seed=zlib.crc32(f"{params.seed} {stage}".encode()),  # each stage has an order of its own
        compute=compute,
        name=f"train@{stage}",
        checkpoints=project.checkpoints,
    )
    if is_main_rank():
        save_weights(detector.state_dict(), project.artifact(stage, WEIGHTS))
        write_log(log, project.artifact(stage, "log.csv"))
        write_log([], project.artifact(stage, "sizes.csv"))
