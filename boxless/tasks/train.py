"""Train one PLMS stage from its predecessor's weights and labels."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boxless.core.errors import RunError
from boxless.core.files import write_text
from boxless.core.params import DetectParams
from boxless.core.params.detection import START
from boxless.core.progress import say
from boxless.core.records import Floats
from boxless.data.model_folder import save_weights
from boxless.inference.scoring import cells_per_pixel, rebuilt_proposals
from boxless.metrics.sizes import size_histogram
from boxless.models.detector import Detector
from boxless.models.device import Compute
from boxless.tasks.boxes import LABELS, read_boxes, read_proposals
from boxless.tasks.detectors import WEIGHTS, load_detector, read_inputs
from boxless.tasks.mosaics import cached_mosaics
from boxless.tasks.project import Image, Project
from boxless.training.bags import MOSAIC_CHANCE, Bag, merge_equal_rois, random_orientation, random_view
from boxless.training.objective import detection_loss
from boxless.training.sampling import draw_proposals
from boxless.training.trainer import fit, is_main_rank, step_count, write_log

MEASURED_IMAGES = 50


def run(project: Project[DetectParams], stage: str) -> None:
    params, settings = project.params, project.params.stages[stage]
    compute, detector = Compute.choose(params.runtime), load_detector(project, settings.after)
    proposals, labels = read_proposals(project), read_boxes(project, settings.after, LABELS)
    images = project.split("train")
    if params.model.miner == "seeds":
        # A tagged image with no label would teach that its objects are background.
        images = [image for image in images if len(labels[image.name]) or not project.tags(image).any()]
        if not images:
            raise RunError(f"stage {stage} has no labels to learn from; lower pseudo.gamma")
    elif settings.after != START and not any(map(len, labels.values())):
        say(f"train@{stage}: no pseudo-labels, so this stage learns from tags alone; lower pseudo.gamma")

    def read(image: Image) -> Bag:
        inputs = read_inputs(project, image)
        bag = Bag(image.name, inputs, proposals[image.name], project.tags(image), labels[image.name])
        return bag.scale_boxes(cells_per_pixel(inputs, (image.width, image.height)))

    usable = set(images)
    mosaics = (
        cached_mosaics(project, stage)
        if settings.mosaics and settings.strong and not detector.backbone
        else []
    )
    mosaics = [mosaic for mosaic in mosaics if usable.issuperset(mosaic.images)]

    def read_item(item: int) -> Bag:
        if item < len(images):
            return read(images[item])
        mosaic = mosaics[item - len(images)]
        return mosaic.bag([read(image) for image in mosaic.images])

    def load_bag(item: int, rng: np.random.Generator) -> Bag:
        if detector.backbone:
            mosaic = settings.strong and rng.random() < MOSAIC_CHANCE
            parts = [read(images[each]) for each in (item, *rng.integers(len(images), size=3 * mosaic))]
            bag = random_view(parts, settings, params.model.sizes, detector.backbone.stride, rng)
            bag = replace(bag, inputs=bag.inputs.pin_memory()) if compute.device.type == "cuda" else bag
        else:
            bag = random_orientation(read_item(item), settings, rng)
        if params.model.miner == "seeds":
            return draw_proposals(bag, params.model.samples, rng)
        return merge_equal_rois(bag) if params.model.pooling == "max" else bag

    log = fit(
        detector,
        lambda items, rng: ([load_bag(item, rng) for item in items], rng),
        lambda batch, _: detection_loss(detector, batch[0], batch[1], compute.device),
        count=len(images) + len(mosaics),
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
    proposals: dict[str, Floats],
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
