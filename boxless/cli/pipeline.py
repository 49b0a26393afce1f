"""`init`, `run` and `train`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

lazy from boxless.flows.create import init_project
lazy from boxless.flows.run import run_project
lazy from boxless.reports.summary import figures, show, title

commands = typer.Typer()

Data = Annotated[Path, typer.Argument(help="A tags table (image,tags[,split]) or a dataset folder.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `init` or `train` wrote.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The project folder: new, empty, or one made before.")]
Preset = Annotated[
    str | None,
    typer.Option(help="By default `fast`, or `scenes` for class folders. `accurate` seeks finer masks."),
]
Boxes = Annotated[
    Path | None, typer.Option(help="Annotated boxes to score against. Training never sees them.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a parameter, such as stages=2. Repeatable."),
]


@commands.command()
def init(data: Data, out: Out, preset: Preset = None, boxes: Boxes = None, settings: Settings = None) -> None:
    """Check the data and write a DVC project for it."""
    init_project(data, out, preset, boxes, settings or [])
    print(f"Wrote {out}. Edit {out / 'params.yaml'} if you like, then: boxless run {shlex.quote(str(out))}")


@commands.command()
def run(
    folder: Folder,
    until: Annotated[
        str | None, typer.Option(metavar="STEP", help="Stop after a step, such as train@1.")
    ] = None,
    workers: Annotated[bool, typer.Option("--workers", help="Send the steps to `boxless worker`s.")] = False,
    shards: Annotated[
        int | None, typer.Option(min=1, help="Parts per per-image step. By default one per worker.")
    ] = None,
) -> None:
    """Run the steps of a project that are out of date."""
    if shards and not workers:
        raise typer.BadParameter("--shards splits steps between workers; add --workers")
    metrics = run_project(folder, until, workers, shards)
    if not until:
        _summarise(folder, metrics)


@commands.command()
def train(
    data: Data, out: Out, preset: Preset = None, boxes: Boxes = None, settings: Settings = None
) -> None:
    """Train a model from tags and score it: `init`, then `run`."""
    init_project(data, out, preset, boxes, settings or [])
    _summarise(out, run_project(out))


def _summarise(folder: Path, metrics: dict[str, Any]) -> None:
    print(f"\nScores on the {metrics['split']} images:")
    for key, value in figures(metrics).items():
        print(f"  {title(key):<18}{show(value):>6}")
    model = folder / "model"
    print(f"Model:   {model}\nReport:  {folder / 'report.html'}\nMetrics: {folder / 'metrics.json'}")
    command, result = ("classify", "classes.csv") if "accuracy" in metrics else ("detect", "detections.csv")
    print(f"Next:    boxless {command} {shlex.quote(str(model))} IMAGES --out {result}")
