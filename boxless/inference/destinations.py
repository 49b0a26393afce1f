"""Checks, made before any work, that a job's results can be written and will destroy nothing."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from boxless.core.errors import BoxlessError
from boxless.data.maps import refuse_foreign_layers
from boxless.data.results import GRID_SUFFIXES, is_map
from boxless.inference.inputs import Input


def check_output(
    out: Path, suffixes: Sequence[str], inputs: Sequence[Input], model_files: list[Path]
) -> None:
    suffix = out.suffix.lower()
    if suffix not in suffixes or out.is_dir():
        raise BoxlessError(f"{out}: name a file that ends in one of {', '.join(suffixes)}")
    if out.exists() and any(out.samefile(path) for path in [*_files(inputs), *model_files] if path.exists()):
        raise BoxlessError(f"{out}: this file is an input, and would be overwritten; name another")
    if is_map(out):
        needs_earth = suffix == ".geojson"  # the others can hold a local survey grid
        lost = [
            each for each in inputs if not (each.frame.is_on_earth if needs_earth else each.frame.is_placed)
        ]
        if lost:
            others = f", nor do {len(lost) - 1} more images" if len(lost) > 1 else ""
            raise BoxlessError(
                f"{lost[0]} has no georeference (a map coordinate system and a transform){others}, "
                f"so {out.name} cannot be written; give GeoTIFFs, or write pixels to .csv or .parquet"
            )
    if suffix in GRID_SUFFIXES and len(inputs) > 1:
        raise BoxlessError(f"{out}: a GeoTIFF holds one image's grid; for {len(inputs)} images write .gpkg")
    if suffix == ".gpkg":
        refuse_foreign_layers(out)
    _check_writable(out.parent)


def picture_paths(folder: Path, inputs: Sequence[Input]) -> dict[str, Path]:
    """Each image's picture: its name under `folder`, with `.jpg` added so that no two collide."""
    paths = {each.name: folder / f"{each.name}.jpg" for each in inputs}
    image_folders = {path.parent.resolve() for path in _files(inputs)}
    for name, path in paths.items():
        if ".." in Path(name).parts or Path(name).is_absolute():
            raise BoxlessError(f"the picture of {name!r} would lie outside {folder}; give it a plain name")
        if path.parent.resolve() in image_folders:
            raise BoxlessError(f"{path.parent}: this folder holds input images; draw into another")
    _check_writable(folder)
    return paths


def _files(inputs: Sequence[Input]) -> list[Path]:
    return [each.source for each in inputs if isinstance(each.source, Path)]


def _check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise BoxlessError(f"{folder}: cannot write here ({error.strerror}); name another place") from error
