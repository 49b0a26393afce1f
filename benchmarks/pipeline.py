"""What `boxless run` adds to DVC when nothing has changed."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Row, side_by_side
from boxless.data.demo import write_demo
from boxless.flows.create import init_project
from tests.projects import TINY


def measure() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        data, root = Path(folder, "demo"), Path(folder, "project")
        write_demo(data, count=24, size=160)
        init_project(data / "tags.csv", root, overrides=TINY)

        def command(*arguments: str) -> None:
            subprocess.run([sys.executable, "-m", *arguments], cwd=root, check=True, capture_output=True)

        command("dvc", "repro")
        ours, theirs = side_by_side(lambda: command("boxless", "run", "."), lambda: command("dvc", "repro"))
    yield Row("`boxless run`, nothing changed", "`dvc repro`", ours, theirs, target=3, within=True)
