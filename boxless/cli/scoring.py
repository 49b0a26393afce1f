"""Commands that need no model: scoring detections, and selective search."""

import json
from pathlib import Path
from typing import Annotated

import typer

from boxless.cli.results import ImagePaths
from boxless.core.progress import say
lazy from boxless.inference.search_job import search_images
lazy from boxless.reports.summary import markdown_summary
lazy from boxless.tasks.scoring import score_detections

commands = typer.Typer()


@commands.command()
def evaluate(
    detections: Annotated[
        Path, typer.Argument(metavar="DETECTIONS", help="A .parquet, .csv or COCO .json file.")
    ],
    truth: Annotated[
        Path,
        typer.Option(
            "--truth", metavar="TRUTH", help="Annotated boxes: a file, a dataset or a project folder."
        ),
    ],
    split: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="train, val or test. By default every split that has a detection."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Score detections against annotated boxes."""
    metrics = score_detections(detections, truth, split)
    print(json.dumps(metrics, indent=2) if as_json else markdown_summary(metrics).rstrip())


@commands.command()
def proposals(
    images: ImagePaths,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .parquet or .csv.")],
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="scale, data.bands or a value under proposals."),
    ] = None,
) -> None:
    """Write each image's selective search boxes, best first."""
    say(f"{out}: proposals for {search_images(images, out, overrides or [])} image(s)")
