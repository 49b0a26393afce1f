"""What surrounds every step that DVC starts: validation, a lock, checkpoints, ranks and guards."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path

from filelock import FileLock

from boxless.core.errors import BoxlessError, RunError
from boxless.core.params import Params
from boxless.core.params.load import read_params, value_at
from boxless.tasks.fingerprint import code_fingerprint
from boxless.tasks.graph import CODE
from boxless.tasks.guard import InputEdited, unchanged_files, unchanged_images
from boxless.tasks.in_process import call
from boxless.tasks.nodes import Node, find_node
from boxless.tasks.per_image import ShardDone
from boxless.tasks.project import Image, Project
from boxless.tasks.resume import checkpoint_folder
from boxless.tasks.shared import FETCHED, Shared
from boxless.tasks.watch import input_files, remove, watch_dataset, watch_extras

CHECKPOINTS = "BOXLESS_CHECKPOINTS"  # set for the ranks of a training step


@dataclass(frozen=True)
class WorkerProject(Project[Params]):
    """A worker's workspace, where copies from shared storage stand in for the user's images."""

    @cached_property
    def images(self) -> list[Image]:
        listed = Project(self.root, self.params).images
        return [replace(image, path=self.root / FETCHED / image.digest / image.path.name) for image in listed]


def run_step(root: Path, name: str) -> None:
    params = read_params(root / "params.yaml")
    node = find_node(params, name)
    shared = Shared.from_environment()
    project = WorkerProject(root, params) if shared else Project(root, params)
    if CHECKPOINTS in os.environ:
        return call(node, replace(project, checkpoints=Path(os.environ[CHECKPOINTS])))

    import_module(node.step.import_name)  # seconds that need no lock
    with ExitStack() as stack:
        # Killing DVC frees its own locks at once, a moment before the step that it started ends.
        stack.enter_context(FileLock(root / ".boxless" / "locks" / node.name))
        for out in node.outs:
            for draft in (root / out).parent.glob(f".draft-*-{Path(out).name}"):  # left by a kill
                remove(draft)
        if shared:
            _check_version(root, node)
        else:
            watch_extras(root, params)
        if node.name == "prepare":
            watch_dataset(root, params)
        if node.step.trains:
            project = replace(project, checkpoints=stack.enter_context(checkpoint_folder(project, node)))
        stack.enter_context(unchanged_files(input_files(root, node, params)))
        if node.step.pixels and not shared:
            stack.enter_context(unchanged_images(project.images))
        try:
            if node.step.trains and params.runtime.ranks > 1:
                _run_ranks(project, node)
            else:
                call(node, project)
        except ShardDone:
            pass
        _check_params(root, node, params)
    return None


def _check_version(root: Path, node: Node) -> None:
    if (root / CODE / node.step.name).read_text() != code_fingerprint(node.step.import_name):
        raise BoxlessError(
            f"this worker's code for {node.step.name} is not the project's; install the same boxless on both"
        )


def _check_params(root: Path, node: Node, used: Params) -> None:
    now = read_params(root / "params.yaml")
    for key in node.params:
        try:
            same = value_at(now, key) == value_at(used, key)
        except KeyError:
            same = False
        if not same:
            raise InputEdited(f"params.yaml: {key}")


def _run_ranks(project: Project[Params], node: Node) -> None:
    """Start the ranks as torchrun would, but in our process group and with our exit codes."""
    count = project.params.runtime.ranks
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    group = {
        "OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // count)),
        **os.environ,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": str(count),
        CHECKPOINTS: str(project.checkpoints),
    }
    command = [sys.executable, "-P", "-m", "boxless.tasks", node.name]
    ranks = [
        subprocess.Popen(command, cwd=project.root, env={**group, "RANK": str(i), "LOCAL_RANK": str(i)})
        for i in range(count)
    ]
    try:
        while (codes := {rank.poll() for rank in ranks}) != {0}:
            if failed := codes - {0, None}:
                raise (BoxlessError if 2 in failed else RunError)(f"a rank of {node.name} failed")
            time.sleep(0.1)
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()
