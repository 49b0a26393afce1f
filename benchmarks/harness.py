"""What a benchmark needs. Any module here that defines `measure() -> Iterator[Row]` is one."""

import os
import platform
import re
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from statistics import median


class Skip(Exception):
    """This machine lacks what the benchmark needs; the message says what."""


@dataclass(frozen=True)
class Row:
    """One comparison. It is met when theirs / ours reaches `target`.

    With `within`, ours / theirs must not exceed the target; with no `theirs`, ours must not.
    """

    what: str
    against: str
    ours: float
    theirs: float | None
    target: float | None
    unit: str = "s"
    within: bool = False
    note: str = ""

    def cells(self) -> list[str]:
        if self.theirs is None:
            figure, shown, theirs, suffix = self.ours, "", "", f" {self.unit}"
        else:
            figure = self.ours / self.theirs if self.within else self.theirs / self.ours
            shown, theirs, suffix = f"{figure:.3g}x", self._amount(self.theirs), "x"
        goal = met = ""
        if self.target is not None:
            ceiling = self.within or self.theirs is None
            goal = f"{'at most' if ceiling else 'at least'} {self.target:g}{suffix}"
            met = "yes" if (figure <= self.target if ceiling else figure >= self.target) else "NO"
        return [self.what, self.against, self._amount(self.ours), theirs, shown, goal, met, self.note]

    def _amount(self, value: float) -> str:
        return f"{value:{'.0f' if value >= 1000 else '.3g'}} {self.unit}"


COLUMNS = ["What", "Against", "Ours", "Theirs", "Ratio", "Target", "Met", "Note"]


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


def side_by_side(
    *rivals: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Each one's median seconds after a warm-up. They take turns, so a change of load hits all alike."""
    rounds = [[seconds(work, clock) for work in rivals] for _ in range(repeats + 1)]
    return [median(times) for times in zip(*rounds[1:], strict=True)]


def peak_gib(program: str, *arguments: str | Path) -> float:
    """Of a Python program. It reports its own peak, since `ru_maxrss` starts from that of its parent."""
    report = "import atexit, sys; atexit.register(lambda: print(open('/proc/self/status').read()))"
    status = subprocess.check_output([sys.executable, "-c", f"{report}\n{program}", *arguments], text=True)
    return int(status.partition("VmHWM:")[2].split()[0]) / 2**20


def real_data(name: str) -> Path:
    folder = Path(os.environ.get("BOXLESS_DATA", ""), name)
    if "BOXLESS_DATA" not in os.environ or not folder.is_dir():
        raise Skip(f"set BOXLESS_DATA to a folder that holds {name}")
    return folder


def run(name: str) -> bool:
    """Print one benchmark's rows as they come. False if it broke."""
    blank = [""] * (len(COLUMNS) - 2)
    try:
        for row in import_module(f"benchmarks.{name}").measure():
            print_row(row.cells())
    except Skip as reason:
        print_row([name, *blank, f"skipped: {reason}"])
    except Exception as error:
        traceback.print_exc()
        print_row([name, *blank, f"failed: {type(error).__name__}"])
        return False
    return True


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def hardware() -> str:
    import cv2
    import torch

    info = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    model = re.search(r"model name\s*: (.*)", info)
    parts = [
        f"{cv2.getNumberOfCPUs()} cores of {model[1] if model else platform.machine()}",
        "with bf16" if "bf16" in info else "no bf16",
        torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU",
    ]
    return f"Hardware: {', '.join(parts)}. Python {platform.python_version()}, torch {torch.__version__}."
