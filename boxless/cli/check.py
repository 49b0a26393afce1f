"""`boxless check`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

lazy from boxless.core.params.load import apply_overrides, read_params, validate
lazy from boxless.data.checks import check_data
lazy from boxless.flows.folder import is_project

commands = typer.Typer()


@commands.command()
def check(
    data: Annotated[
        Path, typer.Argument(help="A tags table, a dataset folder, a project or its params.yaml.")
    ],
    boxes: Annotated[Path | None, typer.Option(help="Annotated boxes to check against the data.")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Such as data.bands=[3,2,1].")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Show what is read from DATA, what is wrong with it and what will hurt training."""
    if data.is_dir() and is_project(data):
        data = data / "params.yaml"
    is_params = data.suffix.lower() in (".yaml", ".yml") and data.stem != "data"  # that one is YOLO's
    params = read_params(data) if is_params else validate({"data": {"source": str(data)}}, "DATA")
    params = apply_overrides(params, overrides or ())
    reading = params.data.model_copy(update={"boxes": str(boxes.absolute())}) if boxes else params.data
    summary = check_data(reading, data.parent if is_params else Path(), to_train=False)
    if as_json:
        extra = {"params": params.model_dump(mode="json")} if is_params else {}
        print(json.dumps(summary.as_json() | extra, indent=2))
    else:
        print(summary.text().encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
