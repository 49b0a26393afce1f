"""Run a network on two images at once. On a CPU that beats dividing each image's small products."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from threading import Lock

import torch

from boxless.core.params import DetectParams
from boxless.models.device import Compute
from boxless.tasks.per_image import per_image
from boxless.tasks.project import Image, Project

IMAGES_AT_ONCE = 2  # each takes memory, and a share of the interpreter
MOST_PIXELS = 2_000_000  # larger images go singly: they fill memory, and Ctrl-C cannot stop a thread


def per_image_on_cores(
    project: Project[DetectParams],
    name: str,
    images: Sequence[Image],
    key: object,
    compute: Callable[[Image, Path], None],
    suffix: str,
) -> list[Path]:
    """`per_image`, with torch's threads divided among the images. `compute` must set its own `no_grad`."""
    params, cores = project.params, torch.get_num_threads()
    small = all(image.width * image.height * params.scale**2 <= MOST_PIXELS for image in images)
    light = small and Compute.choose(params.runtime).device.type == "cpu" and not params.backbone.tuned_blocks
    threads = math.gcd(IMAGES_AT_ONCE, cores) if light else 1
    torch.set_num_threads(cores // threads)
    try:
        return per_image(project, name, images, key, compute, suffix, threads)
    finally:
        torch.set_num_threads(cores)


def once[Made](make: Callable[[], Made]) -> Callable[[], Made]:
    """Like `cache`, but a second thread waits: building a network uses torch's global state."""
    lock, cached = Lock(), cache(make)

    def made() -> Made:
        with lock:
            return cached()

    return made
