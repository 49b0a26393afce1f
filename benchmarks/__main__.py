"""Print the hardware and one Markdown table of ratios. Exits 1 if a benchmark breaks."""

import argparse
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import COLUMNS, hardware, print_row, run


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
    broken = 0
    # A process each, so that no benchmark inherits another's thread counts or memory.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        print(pool.submit(hardware).result(), end="\n\n")
        print_row(COLUMNS)
        print_row(["---"] * len(COLUMNS))
        for name in chosen:
            broken += not pool.submit(run, name).result()
    return int(broken > 0)


if __name__ == "__main__":
    sys.exit(main())
