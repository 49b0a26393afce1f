"""`python -m boxless.data.demo FOLDER` writes the synthetic demo dataset."""

from pathlib import Path
from typing import Annotated

import typer

from boxless.core.progress import say
from boxless.data.demo import write_demo


def main(
    folder: Path,
    count: Annotated[int, typer.Option(min=1, help="Number of tiles.")] = 160,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    size: Annotated[int, typer.Option(min=96, help="A tile's side in pixels.")] = 256,
    geotiff: Annotated[bool, typer.Option(help="Georeferenced tiles, and a large scene.tif.")] = False,
) -> None:
    """Write synthetic aerial-like tiles with tags.csv and boxes.csv."""
    if any((folder / name).exists() for name in ("tags.csv", "boxes.csv", "images")):
        raise typer.BadParameter(f"{folder} already holds a dataset; name a new folder")
    write_demo(folder, count, seed, size, geotiff)
    say(f"wrote {count} synthetic tiles to {folder}")


typer.run(main)
