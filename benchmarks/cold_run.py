"""The default run on NWPU-400 with nothing cached, counted in the paper's plain training steps."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.harness import Row, real_data, seconds, side_by_side
from benchmarks.plain_oicr import PlainOicr
from benchmarks.training_step import CLASSES, demo_bag, plain_step
from boxless.models.device import Compute


def measure() -> Iterator[Row]:
    data = real_data("nwpu400")
    with TemporaryDirectory() as folder:
        train = ["train", data / "tags.csv", "--boxes", data, "--out", Path(folder, "project")]
        command = [sys.executable, "-m", "boxless", *map(str, train), "--set", "runtime.device=cpu"]
        run = seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))
    step = plain_seconds()
    note = f"{run / 60:.1f} minutes"
    yield Row("The default run, cold", "a plain float32 step", run, step, 120, within=True, note=note)


def plain_seconds() -> float:
    float32 = Compute(torch.device("cpu"), bf16=False)
    return side_by_side(plain_step(PlainOicr(CLASSES), demo_bag(), float32), repeats=2)[0]
