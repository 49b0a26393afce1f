import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.harness import Row, side_by_side


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        (Row("", "", 1, 20, 20), ["20x", "at least 20x", "yes"]),
        (Row("", "", 2, 20, 20), ["10x", "at least 20x", "NO"]),
        (Row("", "", 3, 2, 1.25, within=True), ["1.5x", "at most 1.25x", "NO"]),
        (Row("", "", 0.2, None, 0.3), ["", "at most 0.3 s", "yes"]),
        (Row("", "", 1, 2, None), ["2x", "", ""]),
    ],
)
def test_verdicts(row, verdict):
    assert row.cells()[4:7] == verdict


def test_rivals_take_turns_and_the_warm_up_is_not_counted():
    ticks = iter([0, 100, 0, 100, 0, 1, 0, 5, 0, 3, 0, 7])
    assert side_by_side(int, int, repeats=2, clock=ticks.__next__) == [2, 6]


@pytest.mark.slow
def test_no_kernel_compiles_after_its_first_use():
    command = [sys.executable, "-m", "benchmarks.startup"]
    _, second = (int(subprocess.check_output(command, cwd=Path(__file__).parents[2])) for _ in range(2))
    assert second == 0
