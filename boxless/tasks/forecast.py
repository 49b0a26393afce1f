"""`python -m boxless.tasks.forecast STEP...`: how long those steps of the paper's method will take on a CPU.

It needs only `prepare`'s outputs. Each kind of work is timed on one typical image, with random weights.
"""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import cast

import numpy as np
import torch

from boxless.core.params import DetectParams
from boxless.core.params.detection import StageParams
from boxless.core.params.load import apply_overrides, read_params
from boxless.core.progress import duration, say
from boxless.core.records import Detections
from boxless.data.rasters import read_image
from boxless.inference.proposals import CORES
from boxless.inference.scoring import cells_per_pixel, predict
from boxless.kernels.selective_search import selective_search
from boxless.models.backbones import Backbone
from boxless.models.detector import Detector
from boxless.models.device import Compute
from boxless.models.frozen import frozen_features
from boxless.tasks.lifeline import exit_code_of
from boxless.tasks.nodes import Node, find_node
from boxless.tasks.project import Project
from boxless.training.bags import MOSAIC_CHANCE, Bag, merge_equal_rois, random_view
from boxless.training.objective import detection_loss
from boxless.training.optimizers import make_optimizer, set_rates
from boxless.training.trainer import step_count

SEARCHED_IMAGES = 5
LEAST_SECONDS = 1  # quicker work is repeated for this long, which also drowns its warming up


def forecast(project: Project[DetectParams], planned: Sequence[Node]) -> None:
    compute = Compute.choose(project.params.runtime)
    if compute.device.type != "cpu":
        return
    say("timing one image, to tell how long the run will take on this CPU")
    parts = planned_seconds(project, planned, image_seconds(project, compute))
    listed = ", ".join(f"{name} {duration(seconds)}" for name, seconds in parts.items())
    say(
        f"On {compute} this run will take about {duration(sum(parts.values()))} ({listed}), "
        "less any work that an interrupted run has kept"
    )


def planned_seconds(
    project: Project[DetectParams], planned: Sequence[Node], costs: dict[str, float]
) -> dict[str, float]:
    """The time of each kind of step, over all stages, from `image_seconds`."""
    parts: dict[str, float] = {}
    for node in planned:
        name, count = node.step.name, len(project.split("train"))
        if name == "train" and node.stage:
            stage = project.params.stages[node.stage]
            mosaics = MOSAIC_CHANCE * stage.strong
            each = (1 - mosaics) * costs["train"] + mosaics * costs["mosaic"]
            seconds = each * step_count(stage.schedule, count) * min(stage.schedule.batch, count)
        else:
            seconds = costs.get(name, 0) * len(project.images)
        if seconds:
            parts[name] = parts.get(name, 0) + seconds
    return parts


def image_seconds(project: Project[DetectParams], compute: Compute) -> dict[str, float]:
    """What one image costs in each step, and in training as a `mosaic`."""
    params, images = project.params, project.split("train")
    tagged = [image for image in images if project.tags(image).any()]
    sampled = tagged[:: math.ceil(len(tagged) / SEARCHED_IMAGES)]
    read = [read_image(image.path, project.radiometry, params.scale) for image in sampled]
    searches = [selective_search(pixels, params.proposals) for pixels in read]
    middle = int(np.argsort([len(boxes) for boxes in searches])[len(searches) // 2])
    pixels, proposals, tags = read[middle], searches[middle], project.tags(sampled[middle])
    costs = {"proposals": _seconds(lambda: selective_search(pixels, params.proposals)) / CORES}

    size, inputs = (pixels.shape[1], pixels.shape[0]), torch.from_numpy(pixels)
    if not params.backbone.tuned_blocks:
        frozen = Backbone(params.backbone, pretrained=False).eval()
        inputs = frozen_features(frozen, pixels, params.features, compute)
        costs["features"] = _seconds(lambda: frozen_features(frozen, pixels, params.features, compute))
    one_view = apply_overrides(
        params, [f"predict.sizes={_typical(params.predict.sizes)}", "predict.flip=false"]
    )
    detector = Detector(cast(DetectParams, one_view), len(project.classes), inputs.shape[2])
    bag = Bag("", inputs, proposals, tags, Detections.empty()).scale_boxes(cells_per_pixel(inputs, size))
    costs |= _training_seconds(detector, bag, compute)
    views = max(1, len(params.predict.sizes)) * (1 + params.predict.flip)
    costs["predict"] = views * _seconds(lambda: predict(detector.eval(), inputs, proposals, size, compute))
    return costs


def _training_seconds(detector: Detector, bag: Bag, compute: Compute) -> dict[str, float]:
    params, rng = detector.params, np.random.default_rng(0)
    optimizer = make_optimizer(detector, params.stages[params.last_stage].schedule)
    set_rates(optimizer, 0)  # random weights could diverge

    def step(copies: int, sizes: list[int], proposals: int | None = None) -> None:
        view = replace(bag, proposals=bag.proposals[:proposals])
        if detector.backbone:
            view = random_view([view] * copies, StageParams(after=""), sizes, detector.backbone.stride, rng)
        view = merge_equal_rois(view) if params.model.pooling == "max" else view
        with compute.autocast():
            terms = detection_loss(detector, [view], rng, compute.device).terms
        torch.stack(list(terms.values())).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    step(1, [64], proposals=8)  # compiles the kernels and allocates the optimiser's state
    sizes = _typical(params.model.sizes)
    plain = _seconds(lambda: step(1, sizes))
    return {"train": plain, "mosaic": _seconds(lambda: step(4, sizes)) if detector.backbone else plain}


def _typical(sizes: Sequence[int]) -> list[int]:
    """The one side with the mean area of `sizes`, to which time is proportional."""
    return [round(math.hypot(*sizes) / math.sqrt(len(sizes)))] if sizes else []


def _seconds(work: Callable[[], object]) -> float:
    start, runs = monotonic(), 0
    while (took := monotonic() - start) < LEAST_SECONDS or not runs:
        work()
        runs += 1
    return took / runs


def _main() -> None:
    params = cast(DetectParams, read_params(Path("params.yaml")))
    forecast(Project(Path.cwd(), params), [find_node(params, name) for name in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(exit_code_of(_main))
