"""Print the hardware and one Markdown table of ratios. Exits 1 if a benchmark breaks."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import COLUMNS, hardware, print_row, run
from boxless.core.allocator import ALLOCATOR


def names() -> list[str]:
    """Found by their text, since importing one may need packages that this machine lacks."""
    files = sorted(Path(__file__).parent.glob("*.py"))
    return [
        file.stem for file in files if re.search(r"^def measure\(", file.read_text("utf-8"), re.MULTILINE)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(names())}; all by default")
    chosen = parser.parse_args().names or names()
    if unknown := sorted(set(chosen) - set(names())):
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(names())}")
    print(apart(hardware), end="\n\n")
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    broken = 0
    for name in chosen:
        # Training always runs as a step, so it is measured with a step's allocator, and so is its rival.
        with patch.dict(os.environ, ALLOCATOR if name.startswith("training_") else {}):
            broken += not apart(partial(run, name))
    return int(broken > 0)


def apart(work: Callable[[], object]) -> object:
    """In a process of its own, so that no benchmark inherits another's thread counts or memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work).result()


if __name__ == "__main__":
    sys.exit(main())
