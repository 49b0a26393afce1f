"""`boxless proposals`: selective search outside a project."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from pathlib import Path

from boxless.core.errors import BoxlessError
from boxless.core.params import DetectParams
from boxless.core.params.load import apply_overrides
from boxless.core.progress import track
from boxless.core.records import Floats, Radiometry
from boxless.data.headers import stored_type
from boxless.data.radiometry import SAMPLED_IMAGES, fit_stretch, sample_values
from boxless.data.results import TABLE_SUFFIXES
from boxless.inference.destinations import check_output
from boxless.inference.inputs import Input, gather_inputs
from boxless.inference.proposals import CORES, find_proposals, write_proposals

SETTINGS = ("scale", "data.bands", "proposals")


def search_images(paths: list[Path], out: Path, overrides: list[str]) -> int:
    """Write the proposals of image files and folders, and return the number of images."""
    params = apply_overrides(DetectParams(), overrides)
    assert isinstance(params, DetectParams)  # overrides never change the task
    for override in overrides:
        if not override.strip().startswith(SETTINGS):
            raise BoxlessError(f"--set {override}: selective search reads only {', '.join(SETTINGS)}")
    inputs = gather_inputs(paths, model_gsd=None, scale=params.scale)
    check_output(out, TABLE_SUFFIXES, inputs, model_files=[])
    stretches = _stretches(inputs, params.data.bands)

    def search(image: Input) -> tuple[str, Floats]:
        return image.name, find_proposals(image.source, stretches[image.name], image.scale, params.proposals)

    pool = ThreadPoolExecutor(CORES)
    try:
        write_proposals(track(pool.map(search, inputs), "proposals", len(inputs)), out)
    finally:
        pool.shutdown(cancel_futures=True)
    return len(inputs)


def _stretches(inputs: list[Input], bands: tuple[int, ...] | None) -> dict[str, Radiometry]:
    """Each image's stretch to 8 bits, shared by all those of its number type."""
    by_type = defaultdict(list)
    for image in inputs:
        by_type[stored_type(image.source)].append(image)
    stretches: dict[str, Radiometry] = {}
    for dtype, images in by_type.items():
        sampled = [] if dtype == "uint8" else images[:: ceil(len(images) / SAMPLED_IMAGES)]
        stretch = fit_stretch(sample_values([image.source for image in sampled], bands), dtype, bands)
        stretches |= {image.name: stretch for image in images}
    return stretches
