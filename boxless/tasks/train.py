"""Train one PLMS stage from its predecessor's weights and labels."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from boxless.core.files import write_text
from boxless.core.params import DetectParams
from boxless.core.progress import say
from boxless.core.records import Floats
from boxless.data.model_folder import save_weights
from boxless.inference.scoring import rebuilt_proposals
from boxless.metrics.sizes import size_histogram
from boxless.models.detector import Detector
from boxless.models.device import Compute
from boxless.tasks.boxes import read_proposals
from boxless.tasks.detectors import WEIGHTS, load_detector, read_inputs
from boxless.tasks.project import Image, Project
from boxless.tasks.stage_bags import StageBags
from boxless.training.bags import Bag
from boxless.training.objective import detection_loss
from boxless.training.trainer import fit, is_main_rank, step_count, write_log

MEASURED_IMAGES = 20


def run(project: Project[DetectParams], stage: str) -> None:
    params, settings = project.params, project.params.stages[stage]
    compute, detector = Compute.choose(params.runtime), load_detector(project, settings.after)
    proposals = read_proposals(project)
    bags = StageBags(
        project, stage, proposals, stride=detector.backbone.stride if detector.backbone else None
    )

    def load(items: list[int], rng: np.random.Generator) -> tuple[list[Bag], np.random.Generator]:
        drawn = [bags.draw(item, rng) for item in items]
        if detector.backbone and compute.device.type == "cuda":
            drawn = [replace(bag, inputs=bag.inputs.pin_memory()) for bag in drawn]
        return drawn, rng

    log = fit(
        detector,
        load,
        lambda batch, _: detection_loss(detector, batch[0], batch[1], compute.device),
        count=len(bags),
        schedule=settings.schedule,
        seed=zlib.crc32(f"{params.seed} {stage}".encode()),  # each stage has an order of its own
        compute=compute,
        name=f"train@{stage}",
        checkpoints=project.checkpoints,
    )
    if is_main_rank():
        save_weights(detector.state_dict(), project.artifact(stage, WEIGHTS))
        write_log(log, project.artifact(stage, "log.csv"))
        _say_what_was_idle(params, log, stage)
        images = bags.images
        count = min(MEASURED_IMAGES, step_count(settings.schedule, len(images)))
        sizes = _sizes(project, detector, images[:: -(-len(images) // count)], proposals, compute)
        write_text(sizes, project.artifact(stage, "sizes.csv"))


def _say_what_was_idle(params: DetectParams, log: list[dict[str, float]], stage: str) -> None:
    """IPR and PBCL can both do nothing without failing."""
    if params.ipr.enabled and not any(row.get("rebuilt") for row in log):
        say(f"train@{stage}: IPR rebuilt no proposal; lower ipr.psi or ipr.min_cells")
    if params.pbcl.enabled and not any(row.get("pairs") for row in log):
        say(f"train@{stage}: PBCL found no pair with a negative; lower ipr.tau or raise pbcl.delta")


def _sizes(
    project: Project[DetectParams],
    detector: Detector,
    images: Sequence[Image],
    proposals: Mapping[str, Floats],
    compute: Compute,
) -> str:
    """The paper's Fig. 4 as CSV."""
    sets = {"original": np.concatenate([proposals[image.name] for image in images])}
    if project.params.ipr.enabled:
        sets["rebuilt"] = np.concatenate(
            [
                rebuilt_proposals(
                    detector,
                    read_inputs(project, image),
                    proposals[image.name],
                    (image.width, image.height),
                    compute,
                )
                for image in images
            ]
        )
    rows = (
        f"{band} {name},{share:.2f}\n"
        for name, boxes in sets.items()
        for band, share in size_histogram(boxes).items()
    )
    return "proposals,percent\n" + "".join(sorted(rows))
