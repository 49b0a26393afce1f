"""`boxless proposals`: selective search outside a project."""

from concurrent.futures import ThreadPoolExecutor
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
    radiometry = _shared_stretch(inputs, params.data.bands)

    def search(image: Input) -> tuple[str, Floats]:
        return image.name, find_proposals(image.source, radiometry, image.scale, params.proposals)

    pool = ThreadPoolExecutor(CORES)
    try:
        write_proposals(track(pool.map(search, inputs), "proposals", len(inputs)), out)
    finally:
        pool.shutdown(cancel_futures=True)
    return len(inputs)


def _shared_stretch(inputs: list[Input], bands: tuple[int, ...] | None) -> Radiometry:
    deep = [image.source for image in inputs if stored_type(image.source) != "uint8"]
    if not deep:
        return Radiometry(bands=bands)
    sampled = deep[:: -(-len(deep) // SAMPLED_IMAGES)]
    return fit_stretch(sample_values(sampled, bands), stored_type(deep[0]), bands)
