"""`boxless serve` and `boxless worker`, up to the process in which Prefect is imported."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from boxless.core.errors import BoxlessError
from boxless.core.progress import say
from boxless.flows.folder import exclusive, has_braces, project_params, refresh
from boxless.flows.processes import call_with_prefect
from boxless.flows.server import running_server, server

PROJECT, WORKSPACE, PYTHON = "BOXLESS_PROJECT", "BOXLESS_WORKSPACE", "BOXLESS_PYTHON"


def serve(root: Path, port: int, name: str | None) -> None:
    project_params(root)
    root = root.resolve()
    with exclusive(root):
        refresh(root)
    with server(root, port) as env:
        # The folder is no flow parameter, so that no form can point a run elsewhere.
        env = {**env, PROJECT: str(root), "PYTHONSAFEPATH": "1"}
        call_with_prefect(
            "boxless.flows.workers.deployments:serve_deployments", root, env, name=name or root.name
        )


def start_worker(pool: str, workspace: Path | None) -> None:
    if workspace and has_braces(workspace.resolve()):
        raise BoxlessError(f"{workspace}: DVC fails on braces in a workspace's path; choose another")
    if pool == "gpu" and not _has_cuda():
        say("no CUDA device here: this worker runs the gpu pool's steps on the CPU")
    with _claim(pool, workspace) as folder:
        env = {**running_server(), WORKSPACE: str(folder), PYTHON: sys.executable}
        env["PREFECT_WORKER_QUERY_SECONDS"] = os.environ.get("PREFECT_WORKER_QUERY_SECONDS", "2")
        call_with_prefect(
            "boxless.flows.workers.pools:run_worker", folder, env, pool=pool, workspace=str(folder)
        )


def _has_cuda() -> bool:
    # In a process of its own, so that the worker holds neither torch's memory nor a CUDA context.
    probe = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    return subprocess.run([sys.executable, "-P", "-c", probe]).returncode == 0


@contextmanager
def _claim(pool: str, given: Path | None) -> Iterator[Path]:
    """The given workspace, or the first default one that no other worker on this machine uses."""
    defaults = (user_cache_path("boxless") / "workers" / f"{pool}-{number}" for number in count(1))
    for folder in [given.resolve()] if given else defaults:
        lock = FileLock(folder / "worker.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        except OSError as error:
            raise BoxlessError(f"{folder}: cannot work there ({error}); give another --workspace") from error
        try:
            yield folder
        finally:
            lock.release()
        return
    raise BoxlessError(f"{given}: another worker uses this workspace; give each its own")
