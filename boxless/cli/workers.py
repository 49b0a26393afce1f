"""`serve` and `worker`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from boxless.cli.pipeline import Folder
lazy from boxless.flows.workers import start

commands = typer.Typer()


@commands.command()
def serve(
    folder: Folder,
    port: Annotated[int, typer.Option(min=1, max=65535, help="Ignored where PREFECT_API_URL is set.")] = 4200,
    name: Annotated[str | None, typer.Option(help="The deployments' name. By default the folder's.")] = None,
) -> None:
    """Serve a project in the Prefect UI, to run or schedule it on workers."""
    start.serve(folder, port, name)


@commands.command()
def worker(
    pool: Annotated[Literal["cpu", "gpu"], typer.Option(help="`gpu` falls back to the CPU.")],
    workspace: Annotated[
        Path | None, typer.Option(help="This worker's own folder. By default one in the user's cache.")
    ] = None,
) -> None:
    """Run steps for the server in PREFECT_API_URL, or for `boxless serve` on this machine."""
    start.start_worker(pool, workspace)
