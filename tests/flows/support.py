"""Real `boxless` and `dvc` processes, as a user starts them."""

import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil

from tests.projects import TINY

BIN = Path(sys.executable).parent
TINY_DETECTOR = [*TINY, "stages=2"]
TINY_SCENES = ["backbone.name=test_vit", "backbone.weights=random", "model.size=64", "schedule.steps=4"]
MARK = "BOXLESS_TEST_FAMILY"  # inherited by every descendant, however it is orphaned


def environment(**extra):
    """One thread, the environment's programs off PATH, and no Prefect or DVC setting of the user's."""
    kept = {
        key: value for key, value in os.environ.items() if not key.startswith(("PREFECT_", "DVC_", "AWS_"))
    }
    path = os.pathsep.join(each for each in kept["PATH"].split(os.pathsep) if Path(each) != BIN)
    return {**kept, "PATH": path, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", **extra}


def as_options(overrides):
    return [part for override in overrides for part in ("--set", override)]


def write_scenes(folder, count=8):
    random = np.random.default_rng(0)
    for shade, name in enumerate(["dark", "light"]):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = random.integers(0, 128, (64, 64, 3), np.uint8) + np.uint8(100 * shade)
            cv2.imwrite(str(folder / name / f"{number}.png"), pixels)
    return folder


def wait_until(condition, what, seconds=400, interval=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(interval)
    return result


class Running:
    """A program in the background. Leaving the `with` block ends all that is left of it."""

    def __init__(self, program, *arguments, cwd=None, **env):
        self.lines, self.mark = [], os.urandom(8).hex()
        self.process = subprocess.Popen(
            [BIN / program, *map(str, arguments)],
            cwd=cwd,
            env=environment(**env, **{MARK: self.mark}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.lines.append(line)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.process.wait()
        print(f"--- {' '.join(map(str, self.process.args))}\n{self.output}")  # shown if the test fails

    @property
    def output(self):
        return "".join(self.lines)

    def wait_for(self, pattern):
        wait_until(lambda: re.search(pattern, self.output) or not self.reader.is_alive(), repr(pattern))
        match = re.search(pattern, self.output)
        assert match, f"ended without {pattern!r}:\n{self.output}"
        return match

    def finish(self, code=0):
        ended = self.process.wait(1800)
        self.reader.join(30)
        assert ended == code, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def family(self):
        """Its living descendants and itself."""
        members = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(MARK) == self.mark and process.status() != psutil.STATUS_ZOMBIE:
                    members.append(process)
        return members

    def kill(self):
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                member.kill()

    def assert_nothing_is_left(self):
        self.process.wait(60)
        wait_until(lambda: not self.family(), "every process to end", seconds=20, interval=0.2)


def finished(program, *arguments, code=0, cwd=None, **env):
    with Running(program, *arguments, cwd=cwd, **env) as running:
        return running.finish(code)


def repro(root, *targets, **env):
    """The steps that `dvc repro` really ran."""
    return set(re.findall(r"Running stage '(.+)'", finished("dvc", "repro", *targets, cwd=root, **env)))


def is_clean(root, **env):
    return finished("dvc", "status", "--json", cwd=root, **env).strip() == "{}"


def weights(root):
    return (root / "model" / "model.safetensors").read_bytes()
