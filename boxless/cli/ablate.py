"""`ablate`: the detection paper's ablations."""

from typing import Annotated

import typer

from boxless.cli.pipeline import Folder
lazy from boxless.flows.ablation import DEFAULT_SWITCHES, run_ablation

commands = typer.Typer()


@commands.command()
def ablate(
    folder: Folder,
    switch: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|KEY=A,B",
            help="`ipr`, `pbcl`, `plms`, or a parameter and its values, such as model.miner=oicr,pcl. "
            "Repeatable; by default those three.",
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds each combination runs with.")] = 3,
) -> None:
    """Train a detector under every combination of some switches, and print the table."""
    print(run_ablation(folder, switch or DEFAULT_SWITCHES, seeds))
    print(f"\nTable:   {folder / 'ablation.md'}\nFigures: {folder / 'ablation.json'}")
