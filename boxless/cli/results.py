"""Commands that put a trained model to use."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from boxless import api
from boxless.core.progress import say
lazy from boxless.tasks.export import export_project

commands = typer.Typer()

ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="The model folder, DIR/model.")]
ImagePaths = Annotated[list[Path], typer.Argument(metavar="IMAGES", help="Image files or folders.")]
Scale = Annotated[
    float | None,
    typer.Option(
        help="Enlargement that brings the images to the training images' resolution. "
        "By default it follows their georeferences, or else is 1."
    ),
]
Draw = Annotated[Path | None, typer.Option(metavar="FOLDER", help="Also write a picture of each image here.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="Where the network runs.")]


@commands.command()
def detect(
    model: ModelFolder,
    images: ImagePaths,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Ends in .parquet, .csv, .json (COCO), .geojson or .gpkg.")
    ],
    min_score: Annotated[
        float | None,
        typer.Option(
            help="Drop boxes that score less. By default maps and pictures use the model's threshold, "
            "and the other formats keep every box."
        ),
    ] = None,
    scale: Scale = None,
    draw: Draw = None,
    device: Device = "auto",
) -> None:
    """Find objects in images of any size. An interrupted job continues when it is run again."""
    loaded = api.load(model, device)
    table = loaded.detect(images, out=out, min_score=min_score, scale=scale, draw=draw)
    threshold = loaded.card.map_threshold
    sure = (table["score"].to_numpy() >= threshold).sum()
    say(f"{out}: {len(table)} boxes, of which {sure} reach the map threshold of {threshold:.2f}")


@commands.command()
def classify(
    model: ModelFolder,
    images: ImagePaths,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Ends in .parquet, .csv, .geojson, .gpkg or .tif.")
    ],
    top: Annotated[int, typer.Option(help="How many classes to list for each image.")] = 1,
    grid: Annotated[
        bool | None,
        typer.Option(
            "--grid/--whole",
            help="Label cells of a training image's size, or each image as one. "
            "By default large georeferenced rasters get a grid.",
        ),
    ] = None,
    scale: Scale = None,
    draw: Draw = None,
    device: Device = "auto",
) -> None:
    """Label scenes. An interrupted job continues when it is run again."""
    table = api.load(model, device).classify(images, out=out, top=top, grid=grid, scale=scale, draw=draw)
    say(f"{out}: {len(table)} labels")


@commands.command()
def export(
    project: Annotated[Path, typer.Argument(metavar="DIR", help="A trained detection project.")],
    layout: Annotated[Literal["coco", "yolo", "voc"], typer.Option("--format", help="The dataset's layout.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="A new or empty folder.")],
    complete_only: Annotated[
        bool, typer.Option("--complete-only", help="Leave out images that have a tag with no box.")
    ] = False,
) -> None:
    """Write the training images and their pseudo-labels as a box dataset."""
    export_project(project, layout, out, complete_only)
