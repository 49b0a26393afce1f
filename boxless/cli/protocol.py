"""`protocol`: the scene paper's comparison."""

from pathlib import Path
from typing import Annotated

import typer

from boxless.cli.pipeline import Out, Settings
lazy from boxless.flows.protocol import run_protocol

commands = typer.Typer()


@commands.command()
def protocol(
    data: Annotated[Path, typer.Argument(help="A folder with one folder of images per class.")],
    out: Out,
    preset: Annotated[
        str | None,
        typer.Option(
            help="A classifier's preset, such as dwsl-resnet18. By default `scenes`, or `dwsl-dinov2` if "
            "--network names one that is fine-tuned."
        ),
    ] = None,
    settings: Settings = None,
    splits: Annotated[int, typer.Option(min=1, help="How many seeded 50% splits.")] = 3,
    network: Annotated[
        list[str] | None,
        typer.Option(
            help="`baseline`, `top` (DWSL with M = 0), `dwsl` or `moments`. Repeatable. By default the "
            "first three, or `moments` alone for a preset with that head."
        ),
    ] = None,
    bank: Annotated[bool, typer.Option(help="Also score each network with the object bank.")] = True,
) -> None:
    """Compare scene classifiers over seeded 50% splits, as the DWSL paper does."""
    print(run_protocol(data, out, preset, settings or [], splits, network or [], bank))
    print(f"Tables:  {out / 'protocol.md'}\nFigures: {out / 'protocol.json'}")
