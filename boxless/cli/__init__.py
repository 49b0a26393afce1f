"""The command line: arguments in, messages and exit codes out.

Command modules import the rest of the package inside their functions, which keeps `--help` quick.
"""

import sys

import typer

from boxless.cli import ablate, check, pipeline, protocol, results, scoring, workers
from boxless.core.errors import BoxlessError

app = typer.Typer(
    help="Train a detector or a scene classifier for aerial imagery from image-level tags.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (check, pipeline, results, scoring, ablate, protocol, workers):
    app.add_typer(module.commands)


def main() -> None:
    try:
        app()
    except BoxlessError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
