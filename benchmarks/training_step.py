"""A `paper-nwpu` step with IPR and PBCL against plain PyTorch without them, on the GPU if there is one.

Random weights, a 688 px image of the demo and 2,000 of its proposals, so it needs no data or download.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import Row, side_by_side
from benchmarks.plain_oicr import PlainOicr
from boxless.core.params import DetectParams
from boxless.core.params.load import apply_overrides
from boxless.core.params.proposals import ProposalParams
from boxless.core.records import Detections, Radiometry
from boxless.data.demo import write_demo
from boxless.data.rasters import read_image
from boxless.flows.presets import load_preset
from boxless.kernels.selective_search import selective_search
from boxless.models.detector import Detector
from boxless.models.device import Compute
from boxless.models.pbcl import draw_samples
from boxless.training.bags import Bag, merge_equal_rois
from boxless.training.objective import Scored, contrast_term, detection_loss
from boxless.training.optimizers import make_optimizer

SIDE, STRIDE, BOXES, CLASSES, TAGGED = 688, 8, 2000, 10, [1, 4]
# Random features are all alike, so the thresholds move to where clusters and negatives still form.
RANDOM = ["backbone.weights=random", "ipr.tau=1.02", "pbcl.delta=0.98"]
RATE = 1e-9  # the weights stay as they are, and with them the work in a step
Work = Callable[[], object]


def measure() -> Iterator[Row]:
    torch.manual_seed(0)
    params = apply_overrides(load_preset("paper-nwpu"), RANDOM)
    assert isinstance(params, DetectParams)
    native, bag = Compute.choose(params.runtime), demo_bag()
    cuda = native.device.type == "cuda"
    with native.device:
        detector, plain = Detector(params, CLASSES, 0), PlainOicr(CLASSES)
    float32 = Compute(native.device, bf16=False)
    rivals = {
        "ours": our_step(detector, bag, native),
        "modules": modules(detector, bag, native),
        "plain": plain_step(plain, bag, float32),
    }
    if native.bf16:
        rivals["other"] = plain_step(plain, bag, native) if cuda else our_step(detector, bag, float32)
    steps = 20 if cuda else 1
    timed = side_by_side(*(repeated(work, steps) for work in rivals.values()), repeats=5 if cuda else 2)
    ms = {name: 1e3 * seconds / steps for name, seconds in zip(rivals, timed, strict=True)}

    counts = detection_loss(detector, [merge_equal_rois(bag)], np.random.default_rng(0), native.device).counts
    note = ", ".join(f"{counts[name]} {name}" for name in ("clusters", "rebuilt", "pairs"))
    what, against = "A paper-nwpu step with IPR and PBCL, {}", "plain PyTorch without them, {}"
    target = 2 if cuda else 4 if native.bf16 else None
    yield Row(
        what.format(native), against.format("float32"), ms["ours"], ms["plain"], target, "ms", note=note
    )
    if native.bf16 and cuda:
        yield Row(what.format(native), against.format("bf16"), ms["ours"], ms["other"], 2, "ms")
    elif native.bf16:
        yield Row(what.format(float32), against.format("float32"), ms["other"], ms["plain"], None, "ms")
    part = f"IPR and PBCL without the rebuilt proposals' pass, {native}"
    yield Row(part, "the whole step", ms["modules"], ms["ours"], 0.05, "ms", within=True)


def demo_bag() -> Bag:
    with tempfile.TemporaryDirectory() as folder:
        write_demo(Path(folder), count=4, size=SIDE)
        pixels = read_image(min(Path(folder, "images").iterdir()), Radiometry())
    found = selective_search(pixels, ProposalParams(thresholds=(25, 50, 100, 200), min_side=20))
    boxes = np.random.default_rng(0).choice(found, BOXES, replace=False)
    tags = np.isin(np.arange(CLASSES), TAGGED)
    return Bag("demo", torch.from_numpy(pixels), boxes / STRIDE, tags, Detections.empty())


def repeated(work: Work, steps: int) -> Work:
    def run() -> None:
        for _ in range(steps):
            work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    return run


def our_step(detector: Detector, bag: Bag, compute: Compute) -> Work:
    optimizer = make_optimizer(detector, detector.params.stages["1"].schedule)
    for group in optimizer.param_groups:
        group["lr"] = RATE
    bag, rng = merge_equal_rois(bag), np.random.default_rng(0)

    def step() -> None:
        with compute.autocast():
            first, *rest = detection_loss(detector, [bag], rng, compute.device).terms.values()
        sum(rest, first).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def modules(detector: Detector, bag: Bag, compute: Compute) -> Work:
    """SPC, the rebuilding, and PBCL with its backward pass, on one pass's outputs."""
    bag, rng = merge_equal_rois(bag), np.random.default_rng(0)
    boxes, classes = (torch.tensor(each, device=compute.device) for each in (bag.proposals, TAGGED))
    with torch.no_grad(), compute.autocast():
        maps = detector.read(bag.inputs.to(compute.device))
        scored = Scored(bag, maps, boxes, outputs := detector([maps], [boxes]))
        scores = detector.mil_scores(maps, boxes, outputs.streams)
    outputs.embeddings.requires_grad_()

    def work() -> None:
        with compute.autocast():
            clusters = detector.cluster(boxes, outputs.embeddings, scores, classes)
            detector.rebuild(maps, bag.proposals, clusters, classes)
            loss = contrast_term(
                detector, scored, clusters, draw_samples(clusters, detector.params.pbcl, rng)
            )
        loss.backward()

    return work


def plain_step(model: PlainOicr, bag: Bag, compute: Compute) -> Work:
    trained = [value for value in model.parameters() if value.requires_grad]
    optimizer = torch.optim.SGD(trained, RATE, momentum=0.9, weight_decay=5e-4)
    image = (bag.inputs.permute(2, 0, 1)[None] / 255).contiguous()
    inputs = image, torch.tensor(bag.proposals * STRIDE), torch.tensor(bag.tags).float(), torch.tensor(TAGGED)
    on_device = [each.to(compute.device) for each in inputs]

    def step() -> None:
        with compute.autocast():
            loss = model(*on_device)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step
