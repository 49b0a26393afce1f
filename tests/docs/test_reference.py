import re
from pathlib import Path

import pytest
import typer

from boxless.cli import app
from scripts import parameter_reference

DOCS = Path(__file__).parents[2] / "docs"
COMMANDS = typer.main.get_command(app).commands


def test_the_parameter_page_is_current():
    written = parameter_reference.PAGE.read_text("utf-8")
    assert written == parameter_reference.page(), "run `python -m scripts.parameter_reference`"


def test_every_parameter_is_explained():
    rows = re.findall(r"^\| `(\w+)` \|.*\|  \|$", parameter_reference.page(), re.MULTILINE)
    assert set(rows) <= {"task"}


@pytest.mark.parametrize("name", [name for name, command in COMMANDS.items() if not command.hidden])
def test_the_command_page_shows_each_commands_options(name):
    sections = dict(
        re.findall(r"^## (\w+)\n\n```text\n(.*?)```", (DOCS / "commands.md").read_text("utf-8"), re.M | re.S)
    )
    options = {
        flag
        for param in COMMANDS[name].params
        for flag in param.opts + param.secondary_opts
        if flag.startswith("--") and not getattr(param, "hidden", False)
    }
    assert set(re.findall(r"--[a-z-]+", sections[name])) == options
