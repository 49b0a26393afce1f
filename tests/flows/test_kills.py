"""Runs that are killed, interrupted, starved of disk or edited under way."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
from safetensors.numpy import load_file

from boxless.core.params.load import read_params
from boxless.flows.dvc import Dvc
from boxless.flows.folder import refresh
from boxless.tasks.nodes import nodes
from tests.flows.support import BIN, Running, environment, finished, is_clean, repro, wait_until, weights

EVERY_STEP = {"BOXLESS_CHECKPOINT_SECONDS": "0"}
ENDLESS = "schedule.steps=100000"


def step_process(run, name):
    """The process of a step, once it has started."""

    def find():
        assert run.process.poll() is None, run.output
        for process in psutil.Process(run.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                _, found, arguments = " ".join(process.cmdline()).partition("-m boxless.tasks ")
                if found and arguments.replace(" ", "@") == name:
                    return process
        return None

    return wait_until(find, f"{name} to start", interval=0.02)


def checkpoints(root, name):
    stamps = set()
    for path in (root / ".boxless" / "checkpoints" / name).glob("*/[!.]*"):
        with suppress(FileNotFoundError):
            stamps.add(path.stat().st_mtime_ns)
    return stamps


def is_at_work(root, name, process):
    """Past its imports, which take most of a tiny step's time: it holds its lock, or has ended."""
    with suppress(psutil.Error):
        if process.status() != psutil.STATUS_ZOMBIE:
            return str(root / ".boxless" / "locks" / name) in [file.path for file in process.open_files()]
    return True


def kill_during(root, node, chance):
    """Rerun as far as `node` and kill -9 it, DVC or everything while it works. Returns the output."""
    old = checkpoints(root, node.name)
    # What `boxless run` does for a step, without waiting twenty times for Prefect to start.
    rerun = f"from boxless.flows.dvc import *; Dvc(Path.cwd()).reproduce({node.name!r})"
    with Running("python", "-c", rerun, cwd=root, **EVERY_STEP) as run:
        step, [dvc] = step_process(run, node.name), psutil.Process(run.process.pid).children()
        if node.step.trains:
            seen, wanted = set(), chance.randint(1, 3)
            wait_until(
                lambda: seen.update(checkpoints(root, node.name) - old) or len(seen) >= wanted,
                "checkpoints",
                interval=0.002,
            )
        else:
            wait_until(lambda: is_at_work(root, node.name, step), "its lock", interval=0.002)
        # A step that is quicker than the delay is caught while DVC files its outputs.
        deadline = time.monotonic() + chance.uniform(0, 0.02 if node.step.trains else 0.3)
        while time.monotonic() < deadline and step.is_running():
            time.sleep(0.001)
        victim = chance.choice(["one", "all"])
        if victim == "one":
            (step if node.step.trains else dvc).kill()  # killing DVC orphans the step
        else:
            os.killpg(run.process.pid, signal.SIGKILL)
        run.assert_nothing_is_left()
        assert run.process.returncode != 0
        run.reader.join()
        return run.output


@pytest.mark.slow
def test_twenty_kills_end_with_the_weights_of_an_unbroken_run(fresh, trained):
    chance, ordered = random.Random(0), nodes(read_params(fresh / "params.yaml"))
    first_of_each_kind = {node.step.name: node for node in reversed(ordered)}.values()
    kills = [*first_of_each_kind, *([node for node in ordered if node.step.trains] * 3)[:7]]
    kills.sort(key=ordered.index)
    assert len(kills) == 20
    output = ""
    for number, node in enumerate(kills):
        if number == 10:
            fresh = fresh.rename(fresh.with_name("moved"))
        output += kill_during(fresh, node, chance)
    Dvc(fresh, environment()).reproduce(None)
    assert weights(fresh) == weights(trained / "project")
    assert is_clean(fresh)
    assert not [*fresh.glob(".draft-*"), *(fresh / "artifacts").rglob(".draft-*")]
    for name in ("heatmap", "train@1", "train@2"):
        assert re.search(rf"{name}: resuming from step [1-9]", output)


@pytest.mark.soak
@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_stopping_boxless_run_leaves_no_process_and_the_next_run_resumes(scene_project, how):
    root = scene_project(ENDLESS)
    for expected in ("code: done", "resuming from step"):
        with Running("boxless", "run", root, **EVERY_STEP) as run:
            run.wait_for(expected)
            wait_until(lambda: checkpoints(root, "train"), "a checkpoint")
            if how == "ctrl-c":
                os.killpg(run.process.pid, signal.SIGINT)
                run.finish(130)
            else:
                run.process.kill()
            run.assert_nothing_is_left()


@pytest.mark.soak
def test_a_step_that_is_killed_is_tried_again_and_a_second_run_waits_its_turn(scene_project):
    root = scene_project("schedule.steps=60")
    with Running("boxless", "run", root, "--until", "train", **EVERY_STEP) as first:
        step = step_process(first, "train")
        with Running("boxless", "run", root, "--until", "train") as second:
            wait_until(lambda: checkpoints(root, "train"), "a checkpoint")
            step.kill()
            assert re.search(r"killed \(signal 9\).*trying again(?s:.*)resuming from step", first.finish())
            assert re.search(r"waiting for another run(?s:.*)every step is cached", second.finish())


@pytest.mark.soak
@pytest.mark.parametrize("what", ["parameter", "image"])
def test_an_edit_while_a_step_runs_fails_it_and_caches_nothing(scene_project, what):
    root = scene_project("schedule.steps=60")
    with Running("dvc", "repro", "train", cwd=root, **EVERY_STEP) as run:
        wait_until(lambda: checkpoints(root, "train"), "a checkpoint")
        if what == "parameter":
            refresh(root, ["seed=1"])
        else:
            images = root / "data" / "dark"
            (images / "0.png").write_bytes((images / "1.png").read_bytes())
        assert re.search(r"(seed|0\.png) changed during the run", run.finish(255))
    output = finished("dvc", "repro", "train", cwd=root)
    assert "Running stage 'train'" in output
    assert "resuming" not in output


@pytest.mark.soak
def test_two_ranks_resume_to_the_weights_of_two_unbroken_ranks(scene_project):
    settings = ["runtime.ranks=2", "schedule.steps=40"]
    unbroken, broken = scene_project(*settings), scene_project(*settings, name="broken")
    repro(unbroken, "train")
    with Running("dvc", "repro", "train", cwd=broken, **EVERY_STEP) as run:
        wait_until(lambda: checkpoints(broken, "train"), "a checkpoint")
        _, rank = step_process(run, "train").children()
        rank.kill()
        wait_until(lambda: run.process.poll(), "the failure")
        run.assert_nothing_is_left()
    assert "resuming from step" in finished("dvc", "repro", "train", cwd=broken)
    ours, theirs = (load_file(root / "artifacts/train/weights.safetensors") for root in (broken, unbroken))
    assert all((ours[name] == theirs[name]).all() for name in theirs)


@pytest.mark.soak
def test_a_full_disk_is_a_clear_failure_and_the_next_run_is_right(scene_project, tmp_path):
    """On a small file system in a mount namespace, which ends with the shell."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this user cannot mount a file system")
    root = scene_project()
    repro(root, "prepare")
    (tmp_path / "disk").mkdir()
    script = """
        mount -t tmpfs -o size=16m none disk && cp -a scenes disk/ && cd disk/scenes || exit 9
        for room in 200 0; do
            cat /dev/zero >> ../filler 2>/dev/null; truncate -s -${room}K ../filler
            echo "with $room KiB"; "$0/dvc" repro train && exit 8
        done
        "$0/boxless" run . --until train && exit 7
        rm ../filler; echo "with room"
        "$0/boxless" run . --until train && cp artifacts/train/weights.safetensors ../..
    """
    output = finished(shutil.which("unshare"), "-rm", "sh", "-c", script, BIN, cwd=tmp_path)
    assert re.search(r"with 200 KiB(?s:.*)error: no room to write(?s:.*)with 0 KiB", output)
    assert output.partition("with 0 KiB")[2].count("error: no room to write") == 2
    repro(root, "train")
    assert (tmp_path / "weights.safetensors").read_bytes() == (
        root / "artifacts/train/weights.safetensors"
    ).read_bytes()
